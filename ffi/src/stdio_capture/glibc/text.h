/* A string that grows, and is on the stack while it is short. */
#ifndef TEXT_H
#define TEXT_H

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct text {
    char *bytes; /* There is a NUL after them. */
    size_t length, capacity;
    int error; /* What %m stands for. */
    bool is_cut;
    char usual[512];
};

/* Declares an empty one, which is freed even if its thread is cancelled. */
#define TEXT(name, error)                                                                          \
    __attribute__((cleanup(text_free))) struct text name;                                          \
    text_init(&name, error)

static void text_init(struct text *text, int error) {
    text->bytes = text->usual;
    text->bytes[0] = '\0';
    text->length = 0;
    text->capacity = sizeof text->usual;
    text->error = error;
    text->is_cut = false;
}

static void text_free(struct text *text) {
    int error = errno;
    if (text->bytes != text->usual) free(text->bytes);
    errno = error;
}

/* Returns how many of `wanted` more bytes there is now room for. */
static size_t text_reserve(struct text *text, size_t wanted) {
    size_t room = text->capacity - text->length - 1;
    if (wanted <= room) return wanted;
    size_t capacity = text->length + wanted + sizeof text->usual;
    char *bytes = malloc(capacity);
    if (!bytes) {
        text->is_cut = true;
        return room;
    }
    memcpy(bytes, text->bytes, text->length + 1);
    text_free(text);
    text->bytes = bytes;
    text->capacity = capacity;
    return wanted;
}

static void text_add(struct text *text, const char *bytes, size_t length) {
    length = text_reserve(text, length);
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

/* Formats into the room that is left, and returns the length of the whole result. */
static size_t text_try_format(struct text *text, const char *format, va_list arguments) {
    char *end = text->bytes + text->length;
    size_t size = text->capacity - text->length;
    va_list copy;
    va_copy(copy, arguments);
    errno = text->error;
    int length = vsnprintf(end, size, format, copy);
    va_end(copy);
    /* What comes before a conversion that fails is printed all the same. */
    return length < 0 ? strnlen(end, size - 1) : (size_t)length;
}

static void text_vformat(struct text *text, const char *format, va_list arguments) {
    size_t length = text_try_format(text, format, arguments);
    if (length >= text->capacity - text->length) {
        length = text_reserve(text, length);
        /* Another thread may have shortened a string meanwhile. */
        size_t second_length = text_try_format(text, format, arguments);
        if (second_length < length) length = second_length;
    }
    text->length += length;
    text->bytes[text->length] = '\0';
}

static void text_format(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, format, arguments);
    va_end(arguments);
}

#endif
