// Calls every traced function, with messages small enough to complete at once and large enough not
// to, and checks the data, the callbacks and the requests.
#include <string.h>

#include "pair.h"

enum { MOST = 1 << 20, TAG = 0x77, MESSAGE_ID = 3 };
static const ucp_request_param_t PLAIN = {0};
static const ucp_tag_t EXACT = UINT64_MAX;
#define BYTES ucp_dt_make_contig(1)

static char sent[MOST], received[MOST];
static size_t size;
// The callbacks that UCX has promised and not yet made.
static int owed;

static void check_received(void) {
    CHECK(memcmp(sent, received, size) == 0);
    memset(received, 0, size);
}

static void on_sent(void *request, ucs_status_t status) {
    CHECK(status == UCS_OK && ((request_t *)request)->canary == CANARY);
    owed--;
}

static void on_sent_with_data(void *request, ucs_status_t status, void *data) {
    CHECK(data == &owed);
    on_sent(request, status);
}

static void on_tag(void *request, ucs_status_t status, ucp_tag_recv_info_t *info) {
    CHECK(info->length == size && info->sender_tag == TAG);
    on_sent(request, status);
}

static void on_tag_with_data(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                             void *data) {
    CHECK(info->length == size && info->sender_tag == TAG);
    on_sent_with_data(request, status, data);
}

static void on_stream(void *request, ucs_status_t status, size_t length) {
    CHECK(length == size);
    on_sent(request, status);
}

// Finishes a request that was given a callback.
static void finish_called(ucs_status_ptr_t request) {
    owed += UCS_PTR_IS_PTR(request);
    finish(request);
}

static void finish_both(ucs_status_ptr_t receive, ucs_status_ptr_t send) {
    finish_called(receive);
    finish_called(send);
    check_received();
}

static const ucp_request_param_t SEND = {
    .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
    .cb.send = on_sent_with_data,
    .user_data = &owed};
static const ucp_request_param_t RECEIVE = {
    .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
    .cb.recv = on_tag_with_data,
    .user_data = &owed};

static ucp_tag_message_h await_message(int remove) {
    ucp_tag_recv_info_t info;
    ucp_tag_message_h message;
    while (!(message = ucp_tag_probe_nb(receiver, TAG, EXACT, remove, &info))) progress();
    return message;
}

// Every receive offers more room than its message needs.
static void tags(void) {
    void *receive = CALL(size, ucp_tag_recv_nbx, receiver, received, MOST, 0, 0, &RECEIVE);
    finish_both(receive, CALL(size, ucp_tag_send_nbx, to_receiver, sent, size, TAG, &SEND));

    void *send = CALL(size, ucp_tag_send_sync_nbx, to_receiver, sent, size, TAG, &PLAIN);
    await_message(0);
    finish(CALL(size, ucp_tag_recv_nbx, receiver, received, MOST, 0, 0, &PLAIN));
    finish(send);
    check_received();

    send = CALL(size, ucp_tag_send_nb, to_receiver, sent, size / 4, ucp_dt_make_contig(4), TAG,
                on_sent);
    await_message(0);
    finish_both(CALL(size, ucp_tag_recv_nb, receiver, received, MOST, BYTES, TAG, EXACT, on_tag),
                send);

    send = CALL(size, ucp_tag_send_sync_nb, to_receiver, sent, size, BYTES, TAG, on_sent);
    ucp_tag_message_h message = await_message(1);
    finish_both(CALL(size, ucp_tag_msg_recv_nb, receiver, received, MOST, BYTES, message, on_tag),
                send);

    ucp_dt_iov_t parts[] = {{sent, 3}, {sent + 3, size - 3}};
    send = CALL(size, ucp_tag_send_nb, to_receiver, parts, 2, ucp_dt_make_iov(), TAG, on_sent);
    message = await_message(1);
    finish_both(CALL(size, ucp_tag_msg_recv_nbx, receiver, received, MOST, message, &RECEIVE), send);
}

static void tags_with_own_requests(void) {
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    CHECK(ucp_context_query(context, &attributes) == UCS_OK);
    char *memory = malloc(2 * attributes.request_size);
    void *receive = memory + attributes.request_size, *send = memory + 2 * attributes.request_size;
    CHECK(CALL(size, ucp_tag_recv_nbr, receiver, received, MOST, BYTES, 0, 0, receive) == UCS_OK);
    ucs_status_t status = CALL(size, ucp_tag_send_nbr, to_receiver, sent, size, BYTES, TAG, send);
    CHECK((status == UCS_INPROGRESS ? poll_request(send) : status) == UCS_OK);
    ucp_tag_recv_info_t info;
    while (ucp_tag_recv_request_test(receive, &info) == UCS_INPROGRESS) progress();
    CHECK(info.length == size);
    check_received();
    free(memory);
}

// A generic datatype of eight bytes an element. Its ledger lines show how often it was sized.
static size_t packing_count;
static void *start_packing(void *unused, const void *buffer, size_t count) {
    (void)unused;
    packing_count = count;
    return (void *)buffer;
}
static size_t packed_size(void *state) {
    printf("# sized %d\n", state == sent);
    return 8 * packing_count;
}
static size_t pack(void *state, size_t offset, void *to, size_t room) {
    size_t length = 8 * packing_count - offset < room ? 8 * packing_count - offset : room;
    memcpy(to, (char *)state + offset, length);
    return length;
}
static void finish_packing(void *state) { (void)state; }

static void generic_datatype(void) {
    ucp_generic_dt_ops_t operations = {.start_pack = start_packing,
                                       .packed_size = packed_size,
                                       .pack = pack,
                                       .finish = finish_packing};
    ucp_datatype_t type;
    CHECK(ucp_dt_create_generic(&operations, NULL, &type) == UCS_OK);
    void *receive = CALL(size, ucp_tag_recv_nbx, receiver, received, MOST, 0, 0, &RECEIVE);
    finish_both(receive, CALL(size, ucp_tag_send_nb, to_receiver, sent, size / 8, type, TAG, on_sent));
    ucp_dt_destroy(type);
}

static void streams(void) {
    size_t length;
    const ucp_request_param_t whole = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    void *send = CALL(size, ucp_stream_send_nbx, to_receiver, sent, size, &SEND);
    finish_called(send);
    finish(CALL(size, ucp_stream_recv_nbx, to_sender, received, size, &length, &whole));
    check_received();

    void *receive = CALL(size, ucp_stream_recv_nb, to_sender, received, size, BYTES, on_stream,
                         &length, UCP_STREAM_RECV_FLAG_WAITALL);
    finish_both(receive, CALL(size, ucp_stream_send_nb, to_receiver, sent, size, BYTES, on_sent, 0));

    finish(CALL(5, ucp_stream_send_nbx, to_receiver, sent, 5, &PLAIN));
    void *data;
    while (!(data = ucp_stream_recv_data_nb(to_sender, &length))) progress();
    printf("ucp_stream_recv_data_nb %zu\n", length);
    ucp_stream_data_release(to_sender, data);
}

static void *message_receive;
static int messages;

// Receives from inside the handler, and so from inside ucp_worker_progress.
static ucs_status_t on_message(void *unused, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *parameters) {
    (void)unused, (void)header, (void)header_length;
    if (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
        message_receive = CALL(length, ucp_am_recv_data_nbx, receiver, data, received, MOST, &PLAIN);
    else
        memcpy(received, data, length);
    messages++;
    return UCS_OK;
}

static void finish_message(void *send) {
    while (messages == 0) progress();
    finish(message_receive);
    finish_called(send);
    check_received();
    messages = 0;
    message_receive = NULL;
}

static void active_messages(void) {
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = MESSAGE_ID,
        .cb = on_message};
    CHECK(ucp_worker_set_am_recv_handler(receiver, &handler) == UCS_OK);
    finish_message(
        CALL(size + 4, ucp_am_send_nbx, to_receiver, MESSAGE_ID, "head", 4, sent, size, &SEND));
    finish_message(CALL(size, ucp_am_send_nb, to_receiver, MESSAGE_ID, sent, size, BYTES, on_sent, 0));
}

static void atomics(ucp_ep_h endpoint, uint64_t remote, ucp_rkey_h key) {
    uint64_t wide = 1, old_wide;
    uint32_t old_narrow;
    CHECK(CALL(8, ucp_atomic_swap64, endpoint, 10, remote, key, &old_wide) == UCS_OK);
    CHECK(CALL(8, ucp_atomic_add64, endpoint, 1, remote, key) == UCS_OK);
    CHECK(CALL(8, ucp_atomic_post, endpoint, UCP_ATOMIC_POST_OP_ADD, 1, 8, remote, key) == UCS_OK);
    CHECK(CALL(8, ucp_atomic_fadd64, endpoint, 1, remote, key, &old_wide) == UCS_OK);
    CHECK(CALL(8, ucp_atomic_cswap64, endpoint, 13, 20, remote, key, &old_wide) == UCS_OK);
    finish_called(CALL(8, ucp_atomic_fetch_nb, endpoint, UCP_ATOMIC_FETCH_OP_FADD, 1, &old_wide, 8,
                       remote, key, on_sent));
    const ucp_request_param_t fetch = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
        .datatype = ucp_dt_make_contig(8),
        .reply_buffer = &old_wide};
    finish(CALL(8, ucp_atomic_op_nbx, endpoint, UCP_ATOMIC_OP_ADD, &wide, 1, remote, key, &fetch));
    CHECK(old_wide == 21);

    CHECK(CALL(4, ucp_atomic_swap32, endpoint, 5, remote, key, &old_narrow) == UCS_OK);
    CHECK(CALL(4, ucp_atomic_add32, endpoint, 1, remote, key) == UCS_OK);
    CHECK(CALL(4, ucp_atomic_cswap32, endpoint, 6, 9, remote, key, &old_narrow) == UCS_OK);
    CHECK(CALL(4, ucp_atomic_fadd32, endpoint, 1, remote, key, &old_narrow) == UCS_OK);
    CHECK(old_narrow == 9);
}

// A blocking call progresses only its own worker, so that worker is its own peer here.
static void remote_memory(void) {
    ucp_ep_h endpoint = connect_workers(sender, sender);
    ucp_mem_map_params_t mapping = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = aligned_alloc(8, size),
        .length = size};
    ucp_mem_h memory;
    void *packed;
    size_t length;
    ucp_rkey_h key;
    CHECK(ucp_mem_map(context, &mapping, &memory) == UCS_OK);
    CHECK(ucp_rkey_pack(context, memory, &packed, &length) == UCS_OK);
    CHECK(ucp_ep_rkey_unpack(endpoint, packed, &key) == UCS_OK);
    uint64_t remote = (uintptr_t)mapping.address;

    finish_called(CALL(size, ucp_put_nbx, endpoint, sent, size, remote, key, &SEND));
    finish_called(CALL(0, ucp_ep_flush_nbx, endpoint, &SEND));
    finish(CALL(size, ucp_get_nbx, endpoint, received, size, remote, key, &PLAIN));
    check_received();
    finish_called(CALL(size, ucp_put_nb, endpoint, sent, size, remote, key, on_sent));
    finish_called(CALL(0, ucp_ep_flush_nb, endpoint, 0, on_sent));
    finish_called(CALL(size, ucp_get_nb, endpoint, received, size, remote, key, on_sent));
    check_received();
    CHECK(CALL(size, ucp_put_nbi, endpoint, sent, size, remote, key) >= UCS_OK);
    CHECK(CALL(0, ucp_worker_fence, sender) == UCS_OK);
    finish_called(CALL(0, ucp_worker_flush_nb, sender, 0, on_sent));
    CHECK(CALL(size, ucp_get_nbi, endpoint, received, size, remote, key) >= UCS_OK);
    finish(CALL(0, ucp_worker_flush_nbx, sender, &PLAIN));
    check_received();
    CHECK(CALL(size, ucp_put, endpoint, sent, size, remote, key) == UCS_OK);
    CHECK(CALL(0, ucp_ep_flush, endpoint) == UCS_OK);
    CHECK(CALL(size, ucp_get, endpoint, received, size, remote, key) == UCS_OK);
    check_received();
    atomics(endpoint, remote, key);
    CHECK(CALL(0, ucp_worker_flush, sender) == UCS_OK);

    ucp_rkey_destroy(key);
    ucp_rkey_buffer_release(packed);
    finish(ucp_ep_close_nbx(endpoint, &PLAIN));
    CHECK(ucp_mem_unmap(context, memory) == UCS_OK);
    free(mapping.address);
}

int main(void) {
    for (size_t index = 0; index < MOST; index++) sent[index] = (char)(1 + index % 251);
    open_pair(UCS_THREAD_MODE_SINGLE);
    const size_t sizes[] = {8, 2000, 20000, MOST - 64};
    for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++) {
        size = sizes[index];
        tags();
        tags_with_own_requests();
        generic_datatype();
        streams();
        active_messages();
        remote_memory();
        CHECK(owed == 0);
    }
    close_pair();
    return 0;
}
