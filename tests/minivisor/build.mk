# What only MiniVisor's tests need.

TEST_PROGRAMS := tests/minivisor/programs
HYPERCALL_LAYER := $(addprefix minivisor/core/,calls.c buffer.c store.c guest.c space.c) \
                   tests/unit/rig/rig.c

$(BUILD)/tests/test_calls $(BUILD)/tests/test_ledger: $(call objects,$(HYPERCALL_LAYER))
$(BUILD)/lab/intruder: $(call objects,$(TEST_PROGRAMS)/intruder.c minivisor/core/trust.c \
                                      minivisor/loader/tpm.c)
$(BUILD)/lab/liar: $(call objects,$(TEST_PROGRAMS)/liar.c agent/main.c)
$(BUILD)/lab/liar: LIBS += -Wl,--wrap=keeper_tier
$(BUILD)/lab/forger: $(call objects,$(TEST_PROGRAMS)/forger.c agent/main.c)
$(BUILD)/lab/forger: LIBS += -Wl,--wrap=showing_survey

$(eval $(call module,snoop,$(TEST_PROGRAMS)/snoop.c))
$(eval $(call image,snoop,$(TEST_PROGRAMS)/snoop_manifest.S,traffic snoop))

$(BUILD)/lab/second_cpu: $(call objects_for,ring0,$(TEST_PROGRAMS)/second_cpu.S)
	@mkdir -p $(@D)
	@objcopy -O binary -j .text $< $@

.PHONY: minivisor-tests
minivisor-tests: $(GUEST_TOOLS) $(BUILD)/lab/second_cpu $(MV)/snoop.img
	@:
