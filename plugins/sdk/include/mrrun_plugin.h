/* The ABI of mrrun plugins, for C and for any language that can export a C function.
 *
 * A library exports mrrun_plugin(). For each extension that a job uses, mrrun calls bind once,
 * open once per thread, and run once per batch. All that mrrun passes is valid only during that call.
 */
#ifndef MRRUN_PLUGIN_H
#define MRRUN_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MRRUN_MAGIC UINT64_C(0x6d7272756e414249) /* "mrrunABI" */
#define MRRUN_MAJOR 1
#define MRRUN_MINOR 0

/* Bytes, with no zero after them. Null has data == NULL. */
typedef struct {
    const char *data;
    size_t length;
} mrrun_text;

/* An initializer, from a string literal. */
#define MRRUN_TEXT(literal) {(literal), sizeof(literal) - 1}

/* Values travel as text. A reducer's column or a function's result says how mrrun is to read it.
 * A parser's fields are MRRUN_TYPE_TEXT, where no value means that the record lacks the field,
 * or MRRUN_TYPE_OPTIONAL_TEXT, where it means null. */
enum { MRRUN_TYPE_TEXT, MRRUN_TYPE_NUMBER, MRRUN_TYPE_BOOL, MRRUN_TYPE_TIME, MRRUN_TYPE_DATE, MRRUN_TYPE_OPTIONAL_TEXT };

typedef struct {
    mrrun_text name;
    mrrun_text text; /* a string as it is; anything else as JSON */
    mrrun_text json;
} mrrun_option;

typedef struct mrrun_setup {
    void *host;
    mrrun_text folder; /* the job's, where relative paths start */
    const mrrun_option *options;
    size_t option_count;
    const mrrun_text *inputs; /* for a reducer: the names of its input's columns */
    size_t input_count;
    size_t key_count; /* how many of those, from the first, are the key */
    /* Declares the next column of the output. A function declares exactly one. */
    void (*add_column)(const struct mrrun_setup *, mrrun_text name, uint32_t type);
    /* Returns the counter's index in mrrun_output.counters. */
    size_t (*add_counter)(const struct mrrun_setup *, mrrun_text group, mrrun_text name);
    /* Makes the job an error, shown at the option if one is named. unbind is then not called. */
    void (*refuse)(const struct mrrun_setup *, mrrun_text option, mrrun_text message);
} mrrun_setup;

enum { MRRUN_FIRST_OF_KEY = 1, MRRUN_LAST_OF_KEY = 2 };

/* A parser's row is one cell, the record. A function's is its arguments, none of them null.
 * A reducer's is the key and the values; one key's rows go to one state, over any number of batches. */
typedef struct {
    size_t rows;
    size_t columns;
    const mrrun_text *cells; /* cells[row * columns + column] */
    const uint8_t *marks;    /* for a reducer: each row's MRRUN_FIRST_OF_KEY | MRRUN_LAST_OF_KEY */
    bool is_utf8;            /* whether every cell is known to be */
} mrrun_input;

/* Bytes of the first cell of the row's origin; or, with MRRUN_IN_TEXT in start, of mrrun_output.text. */
typedef struct {
    uint32_t start;
    uint32_t length;
} mrrun_span;

#define MRRUN_IN_TEXT UINT32_C(0x80000000)
#define MRRUN_NO_VALUE {UINT32_MAX, 0}

/* It starts empty. The plugin fills the buffers, and advances rows and text_length. */
typedef struct mrrun_output {
    void *host;
    size_t columns; /* as declared */
    size_t rows;
    size_t row_capacity;
    mrrun_span *spans; /* spans[row * columns + column] */
    uint32_t *origins; /* each row's input row, never descending; a function gives at most one row for each */
    char *text;
    size_t text_length;
    size_t text_capacity;
    int64_t *counters; /* 0 at the start of each call */
    size_t counter_count;
    /* Makes room for this many more rows and bytes, which may move the buffers. False if it is too much. */
    bool (*reserve)(struct mrrun_output *, size_t rows, size_t bytes);
    /* Makes an input row's record bad. In a reducer, that fails the run. */
    void (*reject)(struct mrrun_output *, size_t row, mrrun_text reason);
    /* Fails the run, at an input row. */
    void (*fail)(struct mrrun_output *, size_t row, mrrun_text message);
} mrrun_output;

enum { MRRUN_PARSER = 1, MRRUN_FUNCTION = 2, MRRUN_REDUCER = 3 };

typedef struct {
    size_t size; /* sizeof(mrrun_extension) */
    uint32_t role;
    mrrun_text name; /* lower-case letters, digits and _ */
    mrrun_text doc;
    mrrun_text arguments; /* for a function: their names, between commas */
    mrrun_text options;   /* their names, between commas; "*" for any */
    /* What bind returns is shared by all threads. */
    void *(*bind)(const mrrun_setup *);
    void (*unbind)(void *bound); /* may be NULL */
    /* Makes one thread's state; returning NULL fails the run. If open is NULL, the state is what bind returned. */
    void *(*open)(void *bound);
    void (*close)(void *state); /* may be NULL */
    void (*run)(void *state, const mrrun_input *, mrrun_output *);
} mrrun_extension;

typedef struct {
    uint64_t magic;
    uint32_t major;
    uint32_t minor;
    size_t size; /* sizeof(mrrun_library) */
    const mrrun_extension *const *extensions;
    size_t extension_count;
} mrrun_library;

/* An initializer, from an array of pointers to extensions. */
#define MRRUN_LIBRARY(extensions) \
    {MRRUN_MAGIC, MRRUN_MAJOR, MRRUN_MINOR, sizeof(mrrun_library), (extensions), sizeof(extensions) / sizeof(*(extensions))}

/* The table, and all that it points to, must last as long as the process. */
__attribute__((visibility("default"))) const mrrun_library *mrrun_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
