// Transfers that end late, badly, unseen or never. Each has its own tag.
#include <sys/wait.h>
#include <unistd.h>

#include "pair.h"

enum { LATE = 1, CANCELLED, FREED, NEVER, REFUSED, IN_CHILD, FROM_CALLBACK };
static const ucp_request_param_t PLAIN = {0};
static char buffer[64];

static void *receive(ucp_tag_t tag, const ucp_request_param_t *parameters) {
    return ucp_tag_recv_nbx(receiver, buffer, sizeof buffer, tag, UINT64_MAX, parameters);
}

static void send_word(ucp_tag_t tag) {
    finish(ucp_tag_send_nbx(to_receiver, "word", 4, tag, &PLAIN));
}

static void must_not_run(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                         void *data) {
    (void)request, (void)status, (void)info, (void)data;
    CHECK(0);
}

static void answer(void *request, ucs_status_t status, ucp_tag_recv_info_t *info) {
    (void)request, (void)status, (void)info;
    send_word(FROM_CALLBACK);
}

int main(void) {
    open_pair(UCS_THREAD_MODE_SINGLE);
    void *request = receive(LATE, &PLAIN);
    usleep(300 * 1000);
    send_word(LATE);
    finish(request);

    request = receive(CANCELLED, &PLAIN);
    ucp_request_cancel(receiver, request);
    CHECK(poll_request(request) == UCS_ERR_CANCELED);
    ucp_request_free(request);

    const ucp_request_param_t silenced = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                          .cb.recv = must_not_run};
    ucp_request_free(receive(FREED, &silenced));
    send_word(FREED);

    const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    CHECK(receive(REFUSED, &at_once) == UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE));

    // The message is waiting, so the callback runs, and sends, inside the receiving call.
    ucp_tag_recv_info_t info;
    send_word(FROM_CALLBACK);
    while (!ucp_tag_probe_nb(receiver, FROM_CALLBACK, UINT64_MAX, 0, &info)) progress();
    finish(ucp_tag_recv_nb(receiver, buffer, 4, ucp_dt_make_contig(1), FROM_CALLBACK, UINT64_MAX,
                           answer));

    receive(NEVER, &PLAIN);
    pid_t child = fork();
    if (child == 0) {
        request = receive(IN_CHILD, &PLAIN);
        ucp_request_cancel(receiver, request);
        exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return 0;
}
