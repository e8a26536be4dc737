// Each rank sends to the next in every way, and prints the tag and bytes of each message.
#include <mpi.h>
#include <stdio.h>

enum { MOST = 100000, BLOCKING = 7001, IMMEDIATE, SYNCHRONOUS, STRIDED };
static int sent[2 * MOST], received[2 * MOST];

int main(int count, char **arguments) {
    int rank, ranks;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    for (int length = 1; length <= MOST; length *= 10) {
        MPI_Datatype strided;
        MPI_Type_vector(length, 1, 2, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        for (int tag = BLOCKING; tag <= STRIDED; tag++) {
            MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
            MPI_Irecv(received, 2 * MOST, MPI_INT, previous, tag, MPI_COMM_WORLD, &requests[0]);
            if (tag == BLOCKING) MPI_Send(sent, length, MPI_INT, next, tag, MPI_COMM_WORLD);
            if (tag == SYNCHRONOUS) MPI_Ssend(sent, length, MPI_INT, next, tag, MPI_COMM_WORLD);
            if (tag == STRIDED) MPI_Send(sent, 1, strided, next, tag, MPI_COMM_WORLD);
            if (tag == IMMEDIATE)
                MPI_Isend(sent, length, MPI_INT, next, tag, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            printf("%d %zu\n", tag, length * sizeof(int));
        }
        MPI_Type_free(&strided);
    }
    return MPI_Finalize();
}
