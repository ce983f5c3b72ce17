/* Generated. The declarations of synapsys.h, which explains them, for an FFI to load. */
enum { SYNAPSYS_VERSION_MAJOR = 2 };
enum { SYNAPSYS_VERSION_MINOR = 0 };
enum { SYNAPSYS_VERSION_PATCH = 0 };
enum { SYNAPSYS_STOP_NONE = 0 };
enum { SYNAPSYS_STOP_OPERATOR = 1 };
enum { SYNAPSYS_STOP_SHUTDOWN = 2 };
enum { SYNAPSYS_STOP_HOST = 3 };
enum { SYNAPSYS_STATE_IDLE = 1 };
enum { SYNAPSYS_STATE_RUNNING = 2 };
enum { SYNAPSYS_STATE_STOPPING = 3 };
enum { SYNAPSYS_STATE_FAILED = 4 };
enum { SYNAPSYS_EVENT_START = 1 };
enum { SYNAPSYS_EVENT_STOP = 2 };
enum { SYNAPSYS_EVENT_SHUTDOWN = 3 };
enum { SYNAPSYS_EVENT_LOG = 4 };
enum { SYNAPSYS_EVENT_STARTED = 5 };
enum { SYNAPSYS_EVENT_FINISHED = 6 };
enum { SYNAPSYS_EVENT_MESSAGES = 7 };
enum { SYNAPSYS_EVENT_BEGIN = 8 };
enum { SYNAPSYS_SETTING_TEXT = 1 };
enum { SYNAPSYS_SETTING_SECRET = 2 };
enum { SYNAPSYS_SETTING_BOOLEAN = 3 };
enum { SYNAPSYS_SETTING_DURATION = 4 };
enum { SYNAPSYS_SETTING_NUMBER = 5 };
enum { SYNAPSYS_LOG_DEBUG = 1 };
enum { SYNAPSYS_LOG_INFO = 2 };
enum { SYNAPSYS_LOG_WARNING = 3 };
enum { SYNAPSYS_LOG_ERROR = 4 };
enum { SYNAPSYS_FOREVER = -1 };
enum { SYNAPSYS_CONFIGURED_TIMEOUT = -2 };
typedef struct synapsys_run synapsys_run;
typedef struct synapsys_worker synapsys_worker;
typedef int32_t synapsys_result;
typedef struct synapsys_error {
    char message[512];
} synapsys_error;
typedef void (*synapsys_log_fn)(int32_t level, const char *message, void *user_data);
typedef void (*synapsys_hook_fn)(void *user_data);
typedef int32_t synapsys_process_type;
typedef int (*synapsys_body_fn)(struct synapsys_run *run, void *user_data);
typedef struct synapsys_event {
    int32_t kind;
    int32_t level;
    char text[1024];
} synapsys_event;
typedef int32_t synapsys_stream;
enum { SYNAPSYS_OK = 0 };
enum { SYNAPSYS_TIMEOUT = 1 };
enum { SYNAPSYS_CLOSED = 2 };
enum { SYNAPSYS_ERR_ARGUMENT = -1 };
enum { SYNAPSYS_ERR_CONFIG = -2 };
enum { SYNAPSYS_ERR_STATE = -3 };
enum { SYNAPSYS_ERR_UNREACHABLE = -4 };
enum { SYNAPSYS_ERR_LIMIT = -5 };
enum { SYNAPSYS_ERR_FORKED = -6 };
enum { SYNAPSYS_ERR_SYSTEM = -7 };
enum { SYNAPSYS_ERR_INTERNAL = -8 };
enum { SYNAPSYS_ERR_UNSUPPORTED = -9 };
enum { SYNAPSYS_ENDLESS = 1 };
enum { SYNAPSYS_PROGRESSIVE = 2 };
enum { SYNAPSYS_STDOUT = 1 };
enum { SYNAPSYS_STDERR = 2 };
const char *synapsys_version(void);
const char *synapsys_result_text(synapsys_result result);
const char *synapsys_setting_key(size_t index);
int32_t synapsys_setting_kind(size_t index);
synapsys_result synapsys_worker_set(struct synapsys_worker *worker,
                                    const char *key,
                                    const char *value,
                                    struct synapsys_error *error);
synapsys_result synapsys_worker_check_settings(struct synapsys_worker *worker,
                                               struct synapsys_error *error);
int64_t synapsys_worker_get(struct synapsys_worker *worker,
                            const char *key,
                            char *value,
                            size_t size);
synapsys_result synapsys_worker_fix_environment(struct synapsys_worker *worker,
                                                struct synapsys_error *error);
synapsys_result synapsys_worker_copy_settings(struct synapsys_worker *worker,
                                              struct synapsys_worker *other);
synapsys_result synapsys_worker_set_logger(struct synapsys_worker *worker,
                                           synapsys_log_fn logger,
                                           void *user_data);
struct synapsys_worker *synapsys_worker_new(void);
synapsys_result synapsys_worker_on_release(struct synapsys_worker *worker,
                                           synapsys_hook_fn hook,
                                           void *user_data);
synapsys_result synapsys_worker_register(struct synapsys_worker *worker,
                                         const char *name,
                                         synapsys_process_type type,
                                         synapsys_body_fn body,
                                         void *user_data,
                                         struct synapsys_error *error);
synapsys_result synapsys_worker_register_owned(struct synapsys_worker *worker,
                                               const char *name,
                                               synapsys_process_type type,
                                               synapsys_body_fn body,
                                               void *user_data,
                                               synapsys_hook_fn destroy,
                                               struct synapsys_error *error);
synapsys_result synapsys_worker_remove(struct synapsys_worker *worker, const char *name);
synapsys_result synapsys_worker_set_state_known(struct synapsys_worker *worker,
                                                const char *name,
                                                bool known);
synapsys_result synapsys_worker_start(struct synapsys_worker *worker, struct synapsys_error *error);
synapsys_result synapsys_worker_begin_start(struct synapsys_worker *worker,
                                            struct synapsys_error *error);
bool synapsys_worker_is_connected(struct synapsys_worker *worker);
int64_t synapsys_worker_status(struct synapsys_worker *worker, char *json, size_t size);
synapsys_result synapsys_worker_accept(struct synapsys_worker *worker,
                                       const char *name,
                                       int32_t timeout_ms,
                                       struct synapsys_run **run);
synapsys_result synapsys_worker_reserve(struct synapsys_worker *worker,
                                        const char *name,
                                        int32_t timeout_ms,
                                        struct synapsys_run **run);
synapsys_result synapsys_worker_next_event(struct synapsys_worker *worker,
                                           int32_t timeout_ms,
                                           struct synapsys_event *event);
int32_t synapsys_worker_event_fd(struct synapsys_worker *worker);
synapsys_result synapsys_worker_queue_messages(struct synapsys_worker *worker);
synapsys_result synapsys_worker_next_message(struct synapsys_worker *worker,
                                             struct synapsys_event *event);
synapsys_result synapsys_worker_log(struct synapsys_worker *worker,
                                    int32_t level,
                                    const char *message);
void synapsys_worker_request_shutdown(struct synapsys_worker *worker);
synapsys_result synapsys_worker_report_crash(struct synapsys_worker *worker,
                                             const char *reason,
                                             int32_t timeout_ms);
synapsys_result synapsys_worker_wait(struct synapsys_worker *worker, int32_t timeout_ms);
synapsys_result synapsys_worker_shutdown(struct synapsys_worker *worker, int32_t timeout_ms);
synapsys_result synapsys_worker_begin_shutdown(struct synapsys_worker *worker, int32_t timeout_ms);
void synapsys_worker_free(struct synapsys_worker *worker);
synapsys_result synapsys_run_confirm(struct synapsys_run *run);
synapsys_result synapsys_run_wait_to_begin(struct synapsys_run *run, int32_t timeout_ms);
synapsys_result synapsys_run_set_stop_seen(struct synapsys_run *run, bool seen);
const char *synapsys_run_name(const struct synapsys_run *run);
int64_t synapsys_run_id(const struct synapsys_run *run);
void *synapsys_run_user_data(const struct synapsys_run *run);
bool synapsys_run_should_stop(const struct synapsys_run *run);
bool synapsys_run_stop_requested(const struct synapsys_run *run);
int32_t synapsys_run_stop_reason(const struct synapsys_run *run);
bool synapsys_run_wait_stop(const struct synapsys_run *run, int32_t timeout_ms);
int32_t synapsys_run_stop_fd(struct synapsys_run *run);
synapsys_result synapsys_run_on_stop(struct synapsys_run *run,
                                     synapsys_hook_fn hook,
                                     void *user_data);
bool synapsys_run_begin_stop_hook(struct synapsys_run *run);
synapsys_result synapsys_run_end_stop_hook(struct synapsys_run *run);
synapsys_result synapsys_run_request_stop(struct synapsys_run *run);
synapsys_result synapsys_run_write(struct synapsys_run *run,
                                   synapsys_stream stream,
                                   const char *bytes,
                                   size_t length);
synapsys_result synapsys_run_write_from_thread(struct synapsys_run *run,
                                               synapsys_stream stream,
                                               const char *bytes,
                                               size_t length);
synapsys_result synapsys_run_write_error(struct synapsys_run *run, const char *text);
int32_t synapsys_run_open_output(struct synapsys_run *run, synapsys_stream stream);
synapsys_result synapsys_run_complete(struct synapsys_run *run);
synapsys_result synapsys_run_fail(struct synapsys_run *run, const char *reason);
synapsys_result synapsys_run_fail_unless_stopped(struct synapsys_run *run, const char *reason);
void synapsys_run_free(struct synapsys_run *run);
struct synapsys_run *synapsys_run_current(void);
synapsys_result synapsys_run_set_current(struct synapsys_run *run);
struct synapsys_run *synapsys_run_retain(struct synapsys_run *run);
void synapsys_run_release(struct synapsys_run *run);
bool synapsys_capture_set_paused(bool paused);
synapsys_result synapsys_capture_stdio(void);
struct synapsys_run *synapsys_run_rehearse(const char *name);
struct synapsys_run *synapsys_run_rehearse_body(const char *name,
                                                synapsys_body_fn body,
                                                void *user_data);
synapsys_result synapsys_run_rehearse_stop(struct synapsys_run *run, int32_t reason);
synapsys_result synapsys_run_wait_for_output(struct synapsys_run *run,
                                             const char *text,
                                             int32_t timeout_ms);
synapsys_result synapsys_run_wait_for_end(struct synapsys_run *run, int32_t timeout_ms);
int32_t synapsys_run_rehearsal_state(struct synapsys_run *run);
int64_t synapsys_run_rehearsal_output(struct synapsys_run *run, char *text, size_t size);
int64_t synapsys_run_transcript(struct synapsys_run *run, char *json, size_t size);
synapsys_result synapsys_worker_event_handle(struct synapsys_worker *worker, void **handle);
synapsys_result synapsys_run_stop_handle(struct synapsys_run *run, void **handle);
synapsys_result synapsys_run_open_output_handle(struct synapsys_run *run,
                                                synapsys_stream stream,
                                                void **handle);
