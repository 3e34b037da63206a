# The daemons that have threads, again under ThreadSanitizer.

# What they do not link is not compiled.
TSAN_C := $(filter-out verifier/% agent/bench/% filter/bench/%,$(SHARED_C))

.PHONY: tsan
tsan: $(BUILD)/bin/assayer-agent
	@$(call share_curves,$(BUILD)/tsan)
	@$(MAKE) --no-print-directory -s BUILD=$(BUILD)/tsan HARDENING= SHARED_C='$(TSAN_C)' \
	    CFLAGS='-Og -g1 -fsanitize=thread' \
	    $(addprefix $(BUILD)/tsan/bin/assayer-,filter agent milter porter prover)

ifneq ($(findstring -fsanitize=thread,$(CFLAGS)),)
$(BUILD)/bin/assayer-agent: $(call objects,tests/package/plain_sandbox.c)
$(BUILD)/bin/assayer-agent: LIBS += -Wl,--wrap=posix_spawn
endif
