#if defined(__MINGW_PRINTF_FORMAT) && !defined(__clang__)
#define SYNAPSYS_PRINTF_LIKE(string, first)                                                        \
    __attribute__((__format__(__MINGW_PRINTF_FORMAT, string, first)))
#elif defined(__GNUC__)
#define SYNAPSYS_PRINTF_LIKE(string, first) __attribute__((__format__(__printf__, string, first)))
#else
#define SYNAPSYS_PRINTF_LIKE(string, first)
#endif

/**
 * Like `vprintf`, and sends the same text to Core as the run's stdout. With a NULL run, or a
 * reported one, it only prints.
 *
 * Returns the length of the text, or a negative number if it could not be formatted or printed.
 */
SYNAPSYS_PRINTF_LIKE(2, 0)
static inline int synapsys_run_vprintf(synapsys_run *run, const char *format, va_list arguments) {
    char usual[1024];
    char *text = usual;
    va_list again;
    int length;
    size_t size;

    if (!format) return -1;
    va_copy(again, arguments);
    length = vsnprintf(usual, sizeof usual, format, again);
    va_end(again);
    if (length < 0) return length;
    size = (size_t)length;
    if (size >= sizeof usual) {
        text = (char *)malloc(size + 1);
        if (!text) return -1;
        vsnprintf(text, size + 1, format, arguments);
    }
    if (run) synapsys_run_write(run, SYNAPSYS_STDOUT, text, size);
    if (fwrite(text, 1, size, stdout) < size) length = -1;
    if (text != usual) free(text);
    return length;
}

/**
 * Like `printf`. See `synapsys_run_vprintf`.
 */
SYNAPSYS_PRINTF_LIKE(2, 3)
static inline int synapsys_run_printf(synapsys_run *run, const char *format, ...) {
    va_list arguments;
    int length;

    va_start(arguments, format);
    length = synapsys_run_vprintf(run, format, arguments);
    va_end(arguments);
    return length;
}

#endif /* SYNAPSYS_H */
