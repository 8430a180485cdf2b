#include "source.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "system.h"

#define MAX_SOURCE_BYTES (1 << 24)
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static bool read_text(Source *source, Error *error) {
    FILE *file = fopen(source->path, "rb");
    if (!file) return fail(error, "%s can't be opened: %s.", source->path, strerror(errno));
    char *text = source->text = calloc(MAX_SOURCE_BYTES + 1, 1);  // Pages that stay untouched cost nothing.
    const size_t size = text ? fread(text, 1, MAX_SOURCE_BYTES + 1, file) : 0;
    const int cause = !text || ferror(file) ? errno : 0;
    fclose(file);
    if (cause) return fail(error, "%s can't be read: %s.", source->path, strerror(cause));
    if (size > MAX_SOURCE_BYTES)
        return fail(error, "%s is over %d MiB, the limit for a kernel's source.", source->path, MAX_SOURCE_BYTES >> 20);
    if (strlen(text) < size) return fail(error, "%s has NUL bytes, so it isn't text in UTF-8.", source->path);
    if (strncmp(text, BYTE_ORDER_MARK, 3) == 0) memset(text, ' ', 3);
    return true;
}

bool source_read(Source *source, const char *path, Error *error) {
    source->path = path;
    if (!read_text(source, error)) return false;
    const char *file_name = system_file_name(path);
    char name[256];
    snprintf(name, sizeof name, "%s", file_name);
    for (char *c = name; *c; c++) *c = strchr(WORD ". -", *c) ? *c : '_';
    snprintf(source->preamble, sizeof source->preamble,
             "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#line 1 \"%s\"\n", name);
    // Drivers differ on quotes, so a folder is named only where it may be needed, and quoted only where it must be.
    const bool has_folder = file_name > path && strstr(source->text, "include");
    const int length = has_folder ? (int)(file_name - path) : 0;
    const char *quote = memchr(path, ' ', length) ? "\"" : "";
    // The dot keeps a backslash that ends the folder from escaping the quote.
    snprintf(source->options, sizeof source->options, "-cl-kernel-arg-info -I %s%.*s.%s", quote, length, path, quote);
    return true;
}

static bool is_word(const char *text, size_t length, const char *word) {
    return length == strlen(word) && memcmp(text, word, length) == 0;
}

bool source_leave_constant_memory(Source *source, Error *error) {
    char *changed = malloc(2 * strlen(source->text) + 1), *end = changed;  // No word so much as doubles.
    if (!changed) return fail(error, "There is no memory for a copy of %s.", source->path);
    const char *type_end = source->text;  // Where the present run of words and spaces ends.
    for (const char *next = source->text; *next;) {
        const size_t word = strspn(next, WORD), length = word ? word : 1;
        if (next >= type_end) type_end = next + strspn(next, WORD " \t\r\n");
        if (*type_end == '*' && (is_word(next, word, "__constant") || is_word(next, word, "constant")))
            end = strchr(strcpy(end, "__global const"), '\0');
        else
            end = (char *)memcpy(end, next, length) + length;
        next += length;
    }
    *end = '\0';
    free(source->text);
    source->text = changed;
    return true;
}

void source_free(Source *source) { free(source->text); }
