#if defined(__MINGW_PRINTF_FORMAT) && !defined(__clang__)
#define SYNAPSYS_PRINTF_LIKE(string, first)                                                        \
    __attribute__((__format__(__MINGW_PRINTF_FORMAT, string, first)))
#elif defined(__GNUC__)
#define SYNAPSYS_PRINTF_LIKE(string, first) __attribute__((__format__(__printf__, string, first)))
#else
#define SYNAPSYS_PRINTF_LIKE(string, first)
#endif

/* C89 and C++98 lack some of these, but their compilers have them under other names. */
#if defined(__GNUC__)
#define SYNAPSYS_INLINE __inline__
#define SYNAPSYS_VA_COPY __builtin_va_copy
#elif defined(_MSC_VER)
#define SYNAPSYS_INLINE __inline
#define SYNAPSYS_VA_COPY va_copy
#else
#define SYNAPSYS_INLINE inline
#define SYNAPSYS_VA_COPY va_copy
#endif
#if defined(__GNUC__) && !defined(_WIN32) && !defined(__cplusplus) &&                              \
    (!defined(__STDC_VERSION__) || __STDC_VERSION__ < 199901L)
#define SYNAPSYS_VSNPRINTF __builtin_vsnprintf
#else
#define SYNAPSYS_VSNPRINTF vsnprintf
#endif

/**
 * Like `vprintf`, and sends the same text to Core as the run's stdout. With a NULL run, or a
 * reported one, it only prints. As with captured stdio, each thread has its own unfinished line.
 *
 * Returns the length of the text, or a negative number if it could not be formatted or printed.
 */
SYNAPSYS_PRINTF_LIKE(2, 0)
static SYNAPSYS_INLINE int synapsys_run_vprintf(synapsys_run *run, const char *format,
                                                va_list arguments) {
    char usual[1024];
    char *text = usual;
    va_list again;
    int length;
    size_t size;
    bool was_paused = false;

    if (!format) return -1;
    SYNAPSYS_VA_COPY(again, arguments);
    length = SYNAPSYS_VSNPRINTF(usual, sizeof usual, format, again);
    va_end(again);
    if (length < 0) return length;
    size = (size_t)length;
    if (size >= sizeof usual) {
        text = (char *)malloc(size + 1);
        if (!text) return -1;
        SYNAPSYS_VSNPRINTF(text, size + 1, format, arguments);
    }
    if (run) {
        synapsys_run_write_from_thread(run, SYNAPSYS_STDOUT, text, size);
        /* Otherwise `synapsys_capture_stdio` would send it again. */
        was_paused = synapsys_capture_set_paused(true);
    }
    if (fwrite(text, 1, size, stdout) < size) length = -1;
    if (run) synapsys_capture_set_paused(was_paused);
    if (text != usual) free(text);
    return length;
}

/**
 * Like `printf`. See `synapsys_run_vprintf`.
 */
SYNAPSYS_PRINTF_LIKE(2, 3)
static SYNAPSYS_INLINE int synapsys_run_printf(synapsys_run *run, const char *format, ...) {
    va_list arguments;
    int length;

    va_start(arguments, format);
    length = synapsys_run_vprintf(run, format, arguments);
    va_end(arguments);
    return length;
}

#if defined(__clang__) && !defined(__cplusplus)
#pragma clang diagnostic pop
#endif

#endif /* SYNAPSYS_H */
