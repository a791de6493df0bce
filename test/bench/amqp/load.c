// An AMQP 0-9-1 load generator that costs far less than the broker it drives, so that on two cores
// the figure belongs to the broker. Loopback only. It prints one line of JSON.
//
//   cc -O2 -pthread -o amqp-load load.c && ./amqp-load port=5672 size=16 seconds=5
#define _GNU_SOURCE
#include <pthread.h>

#include "wire.h"
#include "options.h"
#include "topology.h"
#include "clients.h"

enum { BATCH = 65536 };

static Client *publishers, *consumers;
static int publisher_count, consumer_count;
static uint64_t start, from, until;
// Every message of the run, those of the warm-up included.
static uint64_t sent;

static int by_value(const void *a, const void *b) {
  return (*(uint32_t *)a > *(uint32_t *)b) - (*(uint32_t *)a < *(uint32_t *)b);
}

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

// How many of a publisher's messages every one of its consumers has.
static uint64_t received_of(int publisher) {
  if (fill) return 0;
  uint64_t slowest = consumers[publisher].received;
  for (int k = 1; k < fanout; k++) slowest = least(slowest, consumers[k].received);
  return slowest;
}

// Publishes a batch, and returns whether the publisher could send more.
static int feed(Client *c, uint64_t now, int stopping) {
  uint64_t limit = fill ? (uint64_t)fill : stopping ? c->sent : received_of(c->index) + window;
  if (confirm) limit = least(limit, c->confirmed + confirm);
  if (rate) limit = least(limit, (now - start) / 1000 * rate / 1000000);
  if (!c->wire.out_length) {
    while (c->sent < limit && c->wire.out_length < BATCH) publish(c, now);
  }
  return c->sent < limit;
}

static void exchange_bytes(struct pollfd *fds, int can_send) {
  int all = publisher_count + consumer_count;
  for (int i = 0; i < all; i++) {
    Wire *w = &publishers[i].wire;
    flush(w);
    int writing = w->out_length || (can_send && i < publisher_count && !rate);
    fds[i] = (struct pollfd){w->fd, POLLIN | (writing ? POLLOUT : 0), 0};
  }
  ppoll(fds, all, &(struct timespec){0, rate ? 50000 : 10000000}, NULL);
  for (int i = 0; i < all; i++) {
    if (fds[i].revents & ~POLLOUT) receive(&publishers[i].wire, 0);
  }
}

// Runs until the time is up and every message has arrived, and returns the messages a second.
static double flow(void) {
  struct pollfd *fds = calloc(publisher_count + consumer_count, sizeof *fds);
  int counted = fill || drain;
  uint64_t before = 0, at_end = 0, last_done = 0, last_progress = start;
  for (;;) {
    uint64_t now = now_ns(), done = fill ? publishers->confirmed : 0;
    int stopping = !counted && now >= until, settled = 1, can_send = 0;
    for (int i = 0; i < consumer_count; i++) done += consumers[i].received;
    if (!counted && !measuring && !stopping && now >= from) measuring = 1, before = done;
    if (stopping && measuring) measuring = 0, at_end = done;
    if (done != last_done) last_done = done, last_progress = now;
    if (now - last_progress > 30 * SECOND) die("nothing arrived for 30 s: messages are missing");

    for (int i = 0; i < publisher_count; i++) {
      Client *c = publishers + i;
      can_send |= feed(c, now, stopping);
      settled &= received_of(i) == c->sent && (!confirm || c->confirmed == c->sent);
    }
    if (counted && done >= (uint64_t)(fill + drain)) return done * 1e9 / (now - start);
    if (stopping && settled) return (double)(at_end - before) / seconds;
    exchange_bytes(fds, can_send);
  }
}

static void *come_and_go(void *client) {
  Client *c = client;
  allocate(&c->wire, 2 * size + (1 << 20), NULL);
  for (uint64_t now; (now = now_ns()) < until; c->confirmed += now >= from) {
    log_in(&c->wire, port, 1);
    publish(c, now);
    log_out(&c->wire);
  }
  return NULL;
}

// Returns the connections a second.
static double churn_connections(void) {
  Client *clients = calloc(churn, sizeof *clients);
  pthread_t threads[churn];
  uint64_t done = 0;
  for (int i = 0; i < churn; i++) pthread_create(threads + i, NULL, come_and_go, clients + i);
  for (int i = 0; i < churn; i++) {
    pthread_join(threads[i], NULL);
    done += clients[i].confirmed;
    sent += clients[i].sent;
  }
  return (double)done / seconds;
}

int main(int argc, char **argv) {
  read_options(argc, argv);
  int readers = fanout ? fanout : pairs, queues = readers * channels;
  if (queues > (int)(sizeof queue_names / sizeof *queue_names)) die("too many queues");
  for (int i = 0; i < queues; i++) sprintf(queue_names[i], "amqpload.%d", i);
  samples = malloc(SAMPLES * sizeof *samples);
  publisher_count = drain || churn ? 0 : pairs;
  consumer_count = fill || churn ? 0 : readers;
  publishers = calloc(publisher_count + consumer_count, sizeof *publishers);
  consumers = publishers + publisher_count;

  Wire admin;
  allocate(&admin, 1 << 20, NULL);
  log_in(&admin, port, 1);
  for (int i = 0; i < queues && !drain; i++) declare_queue(&admin, i);
  for (int i = 0; i < publisher_count; i++) {
    open_client(publishers + i, i);
    start_publisher(publishers + i);
  }
  for (int i = 0; i < consumer_count; i++) {
    open_client(consumers + i, i);
    start_consumer(consumers + i);
  }

  start = now_ns();
  from = start + SECOND;
  until = from + seconds * SECOND;
  double per_second = churn ? churn_connections() : flow();

  if (drain && consumers->lanes->unacked) send_acks(consumers, 1);
  for (int i = 0; i < queues && !fill; i++) delete_queue(drain ? &consumers->wire : &admin, i);
  qsort(samples, sample_count, sizeof *samples, by_value);
  uint32_t p99 = sample_count ? samples[(uint64_t)sample_count * 99 / 100] : 0;
  for (int i = 0; i < publisher_count; i++) sent += publishers[i].sent;
  printf("{\"perSecond\":%.0f,\"p99us\":%u,\"sent\":%lu}\n", per_second, p99, sent);
}
