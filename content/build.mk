# The module for Apache, which has its own copy of the little that it needs of the rest.

APACHE_MODULE := $(BUILD)/lib/mod_assayer.so
APACHE_FLAGS  := -isystem /usr/include/apache2 -isystem /usr/include/apr-1.0
XML_FLAGS     := -isystem /usr/include/libxml2
APACHE_C := $(filter content/apache/%,$(ALL_C))
MODULE_C := $(APACHE_C) $(addprefix content/,board/board.c board/desk.c board/prove.c proof/climb.c proof/url.c) \
            $(addprefix lib/base/,cursor.c error.c hex.c)

all: $(APACHE_MODULE)

$(APACHE_MODULE): $(MODULE_C:%.c=$(BUILD)/pic/%.o)
	@mkdir -p $(@D)
	@$(SAY) "  LINK  $@"
	@$(LINK) -shared -Wl,--gc-sections -o $@ $^ -lcrypto

$(BUILD)/pic/%.o: %.c Makefile
	@mkdir -p $(@D)
	@$(SAY) "  CC    $<"
	@$(COMPILE) $(APACHE_FLAGS) -fPIC -fvisibility=hidden -ffunction-sections -c -o $@ $<

$(BUILD)/obj/content/fetch/page.o: EXTRA = $(XML_FLAGS)
$(BUILD)/tidy/content/fetch/page.ok: TIDY_FLAGS += $(XML_FLAGS)
$(APACHE_C:%.c=$(BUILD)/tidy/%.ok): TIDY_FLAGS += $(APACHE_FLAGS)

-include $(MODULE_C:%.c=$(BUILD)/pic/%.d)
