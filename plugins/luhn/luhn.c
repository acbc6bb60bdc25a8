/* A plugin in C: luhn(number) is true if the number's check digit is right, as in IMEIs and card numbers.
 *
 *   cc -shared -fPIC -O2 -I plugins/sdk/include plugins/luhn/luhn.c -o target/release/libluhn.so
 */
#include <string.h>

#include "mrrun_plugin.h"

static void *luhn_bind(const mrrun_setup *setup) {
    setup->add_column(setup, (mrrun_text)MRRUN_TEXT("luhn"), MRRUN_TYPE_BOOL);
    setup->add_counter(setup, (mrrun_text)MRRUN_TEXT("Luhn"), (mrrun_text)MRRUN_TEXT("wrong"));
    return NULL;
}

/* The weighted sum's last digit, or -1 if this is no number. */
static int remainder_of(mrrun_text number) {
    int sum = 0;
    for (size_t place = 0; place < number.length; place++) {
        int digit = number.data[number.length - 1 - place] - '0';
        if (digit < 0 || digit > 9) return -1;
        sum = (sum + (place % 2 ? digit * 2 % 10 + digit / 5 : digit)) % 10;
    }
    return number.length ? sum : -1;
}

static void luhn_run(void *state, const mrrun_input *input, mrrun_output *output) {
    (void)state;
    const mrrun_span yes = {MRRUN_IN_TEXT, 4}, no = {MRRUN_IN_TEXT | 4, 5};
    if (!output->reserve(output, input->rows, 9)) {
        output->fail(output, 0, (mrrun_text)MRRUN_TEXT("there is no room for the results"));
        return;
    }
    memcpy(output->text, "truefalse", 9);
    output->text_length = 9;
    for (size_t row = 0; row < input->rows; row++) {
        int remainder = remainder_of(input->cells[row]);
        if (remainder < 0) {
            output->reject(output, row, (mrrun_text)MRRUN_TEXT("the number is not all digits"));
            continue;
        }
        output->counters[0] += remainder != 0;
        output->spans[output->rows] = remainder ? no : yes;
        output->origins[output->rows++] = (uint32_t)row;
    }
}

static const mrrun_extension luhn = {
    .size = sizeof(mrrun_extension),
    .role = MRRUN_FUNCTION,
    .name = MRRUN_TEXT("luhn"),
    .doc = MRRUN_TEXT("Whether the number's last digit is its Luhn check digit."),
    .arguments = MRRUN_TEXT("number"),
    .bind = luhn_bind,
    .run = luhn_run,
};

const mrrun_library *mrrun_plugin(void) {
    static const mrrun_extension *const extensions[] = {&luhn};
    static const mrrun_library library = MRRUN_LIBRARY(extensions);
    return &library;
}
