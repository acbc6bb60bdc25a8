/* A parser that gives each record as its field `all`. Macros break its tables, and records break its rows. */
#include <string.h>

#include "mrrun_plugin.h"

#ifndef NAME
#define NAME "broken"
#endif
#ifndef CHANGE
#define CHANGE
#endif

void undefined_elsewhere(void);

static void *broken_bind(const mrrun_setup *setup) {
    setup->add_column(setup, (mrrun_text)MRRUN_TEXT("all"), MRRUN_TYPE_TEXT);
    return NULL;
}

static bool is(mrrun_text record, const char *word) {
    return record.length == strlen(word) && memcmp(record.data, word, record.length) == 0;
}

static void broken_run(void *state, const mrrun_input *input, mrrun_output *output) {
    output->reserve(output, input->rows, 0);
    for (uint32_t row = 0; row < input->rows; row++) {
        mrrun_text record = input->cells[row];
        output->spans[row] = (mrrun_span){is(record, "text") ? MRRUN_IN_TEXT : 0, record.length + is(record, "span")};
        output->origins[row] = is(record, "origin") ? 1 << 20 : row;
        output->rows += is(record, "rows") ? 1 << 20 : 1;
        if (is(record, "reject")) output->reject(output, 1 << 20, record);
        if (is(record, "crash")) *(volatile int *)state = 1;
    }
}

const mrrun_library *mrrun_plugin(void) {
    static mrrun_extension parser = {
        .size = sizeof(mrrun_extension),
        .role = MRRUN_PARSER,
        .name = MRRUN_TEXT(NAME),
        .bind = broken_bind,
        .run = broken_run,
    };
    static const mrrun_extension *const extensions[] = {&parser};
    static mrrun_library library = MRRUN_LIBRARY(extensions);
    CHANGE;
    return &library;
}
