# `make pairing` fetches mcl, and builds the two curves. Nothing else needs it, and from then on
# `make` and `make install` include them.

MCL    := $(BUILD)/mcl
CURVES := $(BUILD)/lib/assayer/bls12-381.so $(BUILD)/lib/assayer/bn-p256.so
HAS_PAIRING := $(wildcard $(MCL)/fetched)$(filter pairing install-pairing,$(MAKECMDGOALS))
# With no code made at run time, which the daemons' units forbid, and with no C++ library.
MCL_FLAGS := -O3 -DNDEBUG -fPIC -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-gnu-unique \
             -DMCL_STANDALONE -DMCL_DONT_USE_XBYAK -DMCL_USE_LLVM=1 -DMCL_BINT_ASM=1 -DMCL_MSM=0 \
             -I$(MCL)/include
MCL_OBJECTS := $(addprefix $(MCL)/obj/,fp.cpp.o asm/x86-64.S.o asm/bint-x64-amd64.S.o)

.PHONY: pairing
pairing: $(CURVES)
	@:

$(MCL)/fetched: scripts/fetch-mcl
	@$(SAY) "  FETCH mcl"
	@scripts/fetch-mcl $(MCL)
	@touch $@

$(MCL_OBJECTS): $(MCL)/obj/%.o: $(MCL)/fetched pairing/build.mk
	@mkdir -p $(@D)
	@$(SAY) "  CXX   mcl/src/$*"
	@$(CXX) $(MCL_FLAGS) -c -o $@ $(MCL)/src/$*

$(BUILD)/obj/pairing/mcl.o $(BUILD)/tidy/pairing/mcl.ok: $(MCL)/fetched
$(BUILD)/obj/pairing/mcl.o: EXTRA = -fPIC -isystem $(MCL)/include
$(BUILD)/tidy/pairing/mcl.ok: TIDY_FLAGS += -isystem $(MCL)/include

$(CURVES): $(BUILD)/obj/pairing/mcl.o $(MCL_OBJECTS) pairing/exports.map
	@mkdir -p $(@D)
	@$(SAY) "  LINK  $@"
	@$(LINK) -shared -Wl,--version-script=pairing/exports.map,-z,defs,-z,noexecstack \
	    -o $@ $(filter %.o,$^)

# $(call share_curves,FOLDER): another build's programs find the same ones.
share_curves = mkdir -p $(1)/lib && ln -sfn ../../lib/assayer $(1)/lib/assayer
