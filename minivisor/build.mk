# MiniVisor: build/minivisor/minivisor.img, which is measured, and minivisor-boot, which launches it.
# minivisor-runtime.img is the same with the surveyor and the survey module.
# CFLAGS and the like do not reach these, so that the image depends only on the sources, gcc,
# binutils and BearSSL.

MV := $(BUILD)/minivisor
MV_CC ?= gcc
MV_FLAGS := -std=c11 -O2 -fno-strict-aliasing -ffreestanding -fno-pie -fcf-protection=none \
            -fno-asynchronous-unwind-tables -ffunction-sections -fdata-sections \
            --param=min-pagesize=0 -Wa,--noexecstack -I. -Iinclude -isystem /usr/include/bearssl
MV_RING0 := -mgeneral-regs-only -mno-red-zone -fno-stack-protector
MV_RING3 := -fstack-protector-strong
MV_BOOT  := -m32 $(MV_RING0) -idirafter /usr/include/x86_64-linux-gnu
MV_LINK  := $(LD) -static -nostdlib --gc-sections --build-id=none --no-warn-rwx-segments
BEARSSL   = $(shell $(MV_CC) -print-file-name=libbearssl.a)

sources_in = $(sort $(wildcard $(addsuffix /*.[cS],$(1))))
objects_for = $(patsubst %,$(MV)/$(1)/%.o,$(2))
HYPERVISOR_SOURCES := $(call sources_in,minivisor/loader minivisor/core minivisor/amd) \
                      minivisor/runtime/string.c
MODULE_SOURCES := $(call sources_in,minivisor/runtime minivisor/modules)
TRAFFIC_SOURCES := $(call sources_in,minivisor/modules/traffic)
MAIL_SOURCES := $(call sources_in,minivisor/modules/mail)
SURVEY_SOURCES := $(call sources_in,minivisor/modules/survey)
SURVEYOR_SOURCES := $(call sources_in,minivisor/surveyor)
BOOT_SOURCES := $(call sources_in,minivisor/boot) minivisor/loader/fifo.c minivisor/runtime/string.c
MINIVISOR := $(MV)/minivisor.img $(MV)/minivisor-boot
RUNTIME_IMAGE := $(MV)/minivisor-runtime.img

define compile_for
$(MV)/$(1)/%.o: % minivisor/build.mk
	@mkdir -p $$(@D)
	@$$(SAY) "  CC    $$< ($(1))"
	@$$(MV_CC) $$(MV_FLAGS) $(2) $$(WARNINGS) -Wa,-I$(MV) -MMD -MP -c -o $$@ $$<
endef
$(eval $(call compile_for,ring0,$(MV_RING0)))
$(eval $(call compile_for,ring3,$(MV_RING3)))
$(eval $(call compile_for,boot,$(MV_BOOT)))

$(MV)/lds/%: % minivisor/layout.h
	@mkdir -p $(@D)
	@$(MV_CC) -E -P -undef -x c -I. -o $@ $<

# $(call module,NAME,SOURCES)
define module
$(MV)/$(1).module: $(call objects_for,ring3,$(2) $(MODULE_SOURCES)) \
                   $(MV)/lds/minivisor/runtime/module.lds
	@$$(MV_LINK) -T $$(filter %.lds,$$^) -o $$@.elf $$(filter %.o,$$^) $$(BEARSSL)
	@objcopy -O binary $$@.elf $$@
endef

# $(call image,NAME,MANIFEST AND MORE SOURCES,MODULE NAMES)
define image
$(call objects_for,ring0,$(2)): $(patsubst %,$(MV)/%.module,$(3))
$(MV)/$(1).img: $(call objects_for,ring0,$(HYPERVISOR_SOURCES) $(2)) $(MV)/lds/minivisor/image.lds
	@$$(SAY) "  LINK  $$@"
	@$$(MV_LINK) -T $$(filter %.lds,$$^) -o $$@.elf $$(filter %.o,$$^) $$(BEARSSL)
	@objcopy -O binary $$@.elf $$@
endef

$(eval $(call module,traffic,$(TRAFFIC_SOURCES)))
$(eval $(call module,mail,$(MAIL_SOURCES)))
$(eval $(call image,minivisor,minivisor/manifest.S,traffic mail))
$(eval $(call module,survey,$(SURVEY_SOURCES)))
$(eval $(call image,minivisor-runtime,$(SURVEYOR_SOURCES),traffic mail survey))
$(RUNTIME_IMAGE): private MV_LINK += --wrap=exits_serve --wrap=vendor_run

$(MV)/minivisor-boot: $(call objects_for,boot,$(BOOT_SOURCES)) $(MV)/lds/minivisor/boot/boot.lds
	@$(SAY) "  LINK  $@"
	@$(MV_LINK) -m elf_i386 -T $(filter %.lds,$^) -o $@ $(filter %.o,$^)

# Lines with code on them, in all that is measured: the sources, and every header that they use.
lines_in = cat $(1) | $(MV_CC) -w -fpreprocessed -dD -E -P -x c - | grep -c '[^[:space:]]'
with_headers = $$($(MV_CC) $(MV_FLAGS) -MM $(1) | tr ' ' '\n' | grep '/' | sort -u)
report = echo "$(1) is $$($(call lines_in,$(call with_headers,$(2) $(3)))) lines without BearSSL," \
    "$$($(call lines_in,$(call with_headers,$(2)))) of them in ring 0"
RING3_SOURCES := $(MODULE_SOURCES) $(TRAFFIC_SOURCES) $(MAIL_SOURCES)
$(MV)/lines: $(MINIVISOR) $(RUNTIME_IMAGE)
	@{ $(call report,MiniVisor,$(HYPERVISOR_SOURCES) minivisor/manifest.S,$(RING3_SOURCES)); \
	   $(call report,With surveys it,$(HYPERVISOR_SOURCES) $(SURVEYOR_SOURCES),\
	          $(RING3_SOURCES) $(SURVEY_SOURCES)); } | tee $@

-include $(shell find $(MV) -name '*.d' 2>/dev/null)
