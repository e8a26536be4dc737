// Sends inside a ROCTx range, and receives across a pause. Each message has its own tag.
#include "pair.h"

// Declared here, so that the file can be checked without ROCm.
int roctxProfilerPause(unsigned long thread), roctxProfilerResume(unsigned long thread);
int roctxRangePushA(const char *text), roctxRangePop(void);

enum { ACROSS_PAUSE = 1, IN_PAUSE, IN_RANGE };
static const ucp_request_param_t PLAIN = {0};
static char buffer[64];

static void *receive(ucp_tag_t tag) {
    return ucp_tag_recv_nbx(receiver, buffer, sizeof buffer, tag, UINT64_MAX, &PLAIN);
}

static void deliver(ucp_tag_t tag, void *request) {
    finish(ucp_tag_send_nbx(to_receiver, "word", 4, tag, &PLAIN));
    finish(request);
}

int main(void) {
    open_pair(UCS_THREAD_MODE_SINGLE);
    // UCX is first, so the plugin is already running when the SDK loads it.
    void *request = receive(ACROSS_PAUSE);
    roctxProfilerPause(0);
    deliver(ACROSS_PAUSE, request);
    deliver(IN_PAUSE, receive(IN_PAUSE));
    roctxProfilerResume(0);
    roctxRangePushA("exchange");
    deliver(IN_RANGE, receive(IN_RANGE));
    roctxRangePop();
    close_pair();
    return 0;
}
