// Threads share two workers, so one thread completes, and is then given, another's requests.
#include <pthread.h>
#include <sched.h>

#include "pair.h"

enum { THREADS = 4, MESSAGES = 500 };

static void *exchange(void *number) {
    const ucp_request_param_t plain = {0};
    const ucp_tag_t tag = (uintptr_t)number;
    char sent[MESSAGES + THREADS] = {0}, received[sizeof sent];
    for (size_t size = tag; size < tag + MESSAGES; size++) {
        void *receive =
            CALL(size, ucp_tag_recv_nbx, receiver, received, sizeof received, tag, UINT64_MAX, &plain);
        void *send = CALL(size, ucp_tag_send_sync_nbx, to_receiver, sent, size, tag, &plain);
        sched_yield();
        finish(send);
        finish(receive);
    }
    return NULL;
}

int main(void) {
    open_pair(UCS_THREAD_MODE_MULTI);
    pthread_t threads[THREADS];
    for (uintptr_t index = 0; index < THREADS; index++)
        CHECK(pthread_create(&threads[index], NULL, exchange, (void *)index) == 0);
    for (int index = 0; index < THREADS; index++) CHECK(pthread_join(threads[index], NULL) == 0);
    close_pair();
    return 0;
}
