// Two UCP workers in one process, and a ledger of what the program asked of them.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

#define CHECK(condition)                                                    \
    do {                                                                    \
        if (!(condition)) {                                                 \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                        \
        }                                                                   \
    } while (0)

// Makes a call and prints its line of the ledger: the function, and the bytes that it moves.
#define CALL(bytes, function, ...) \
    (printf(#function " %zu\n", (size_t)(bytes)), function(__VA_ARGS__))

static const uint64_t CANARY = 0x5ca1ab1e0ddba11;

// The program's part of a request, which tracing must leave alone.
typedef struct {
    uint64_t canary;
} request_t;

static ucp_context_h context;
static ucp_worker_h sender, receiver;
static ucp_ep_h to_receiver, to_sender;

static void init_request(void *request) { ((request_t *)request)->canary = CANARY; }

static void progress(void) {
    ucp_worker_progress(sender);
    ucp_worker_progress(receiver);
}

// Polls until `request` has ended, without freeing it.
static ucs_status_t poll_request(void *request) {
    while (ucp_request_check_status(request) == UCS_INPROGRESS) progress();
    return ucp_request_check_status(request);
}

static void finish(ucs_status_ptr_t request) {
    CHECK(!UCS_PTR_IS_ERR(request));
    if (request == NULL) return;
    CHECK(poll_request(request) == UCS_OK);
    CHECK(((request_t *)request)->canary == CANARY);
    ucp_request_free(request);
}

static ucp_ep_h connect_workers(ucp_worker_h from, ucp_worker_h to) {
    ucp_address_t *address;
    size_t length;
    ucp_ep_h endpoint;
    CHECK(ucp_worker_get_address(to, &address, &length) == UCS_OK);
    ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = address};
    CHECK(ucp_ep_create(from, &parameters, &endpoint) == UCS_OK);
    ucp_worker_release_address(to, address);
    return endpoint;
}

static void open_pair(ucs_thread_mode_t mode) {
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE |
                      UCP_PARAM_FIELD_REQUEST_INIT | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                    UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64,
        .request_size = sizeof(request_t),
        .request_init = init_request,
        .mt_workers_shared = mode == UCS_THREAD_MODE_MULTI};
    CHECK(ucp_init(&parameters, NULL, &context) == UCS_OK);
    ucp_worker_params_t worker = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = mode};
    CHECK(ucp_worker_create(context, &worker, &sender) == UCS_OK);
    CHECK(ucp_worker_create(context, &worker, &receiver) == UCS_OK);
    to_receiver = connect_workers(sender, receiver);
    to_sender = connect_workers(receiver, sender);
}

static void close_pair(void) {
    const ucp_request_param_t plain = {0};
    finish(ucp_ep_close_nbx(to_receiver, &plain));
    finish(ucp_ep_close_nbx(to_sender, &plain));
    ucp_worker_destroy(sender);
    ucp_worker_destroy(receiver);
    ucp_cleanup(context);
}
