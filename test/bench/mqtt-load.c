// A load generator for MQTT 3.1.1: one publisher and any number of subscribers, in one thread.
//
//   mqtt-load PORT QOS SUBSCRIBERS SECONDS [BODY_BYTES [persistent]]
//
// It prints deliveries per second, and the share of a core that it used itself. The publisher stays
// a fixed number of messages ahead of the deliveries, so a broker is not measured dropping them.
// With 0 seconds, each subscriber takes a topic of its own and idles until standard input closes.

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CONNECT = 0x10, PUBLISH = 0x30, PUBACK = 0x40, SUBSCRIBE = 0x82, BUFFER = 1 << 20 };

typedef unsigned char byte;
typedef struct {
  byte *data;
  size_t size;
} Bytes;
typedef struct {
  int fd;
  Bytes in, out;
} Client;

static long published, acknowledged, delivered;

static void fail(const char *what) {
  fprintf(stderr, "mqtt-load: %s (%s)\n", what, strerror(errno));
  exit(1);
}

static double seconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void put(Bytes *to, const void *data, size_t size) {
  memcpy(to->data + to->size, data, size);
  to->size += size;
}

static void put_number(Bytes *to, int value) { put(to, (byte[]){value >> 8, value}, 2); }

static void put_text(Bytes *to, const char *text) {
  put_number(to, strlen(text));
  put(to, text, strlen(text));
}

static void put_header(Bytes *to, byte type, size_t length) {
  to->data[to->size++] = type;
  for (; length >= 128; length >>= 7) to->data[to->size++] = length | 128;
  to->data[to->size++] = length;
}

static void consume(Bytes *bytes, size_t size) {
  bytes->size -= size;
  memmove(bytes->data, bytes->data + size, bytes->size);
}

static void flush(Client *client) {
  if (client->out.size == 0) return;
  ssize_t sent = send(client->fd, client->out.data, client->out.size, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) fail("cannot send");
  if (sent > 0) consume(&client->out, sent);
}

// Sends what is waiting, and returns the last byte of the answer, which is its code.
static int request(Client *client, size_t answer_size) {
  byte answer[8];
  flush(client);
  if (recv(client->fd, answer, answer_size, MSG_WAITALL) != (ssize_t)answer_size) fail("no answer");
  return answer[answer_size - 1];
}

static Client dial(int port, int number, int persistent, size_t buffer) {
  Client client = {socket(AF_INET, SOCK_STREAM, 0), {malloc(buffer), 0}, {malloc(buffer), 0}};
  struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  if (connect(client.fd, (struct sockaddr *)&address, sizeof address)) fail("cannot connect");
  setsockopt(client.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  char id[40];
  snprintf(id, sizeof id, "load-%d-%d", getpid(), number);
  put_header(&client.out, CONNECT, 12 + strlen(id));
  put_text(&client.out, "MQTT");
  put(&client.out, (byte[]){4, persistent ? 0 : 2}, 2);
  put_number(&client.out, 600);
  put_text(&client.out, id);
  if (request(&client, 4) != 0) fail("the login was refused");
  return client;
}

static void subscribe(Client *client, const char *topic, int qos) {
  put_header(&client->out, SUBSCRIBE, 5 + strlen(topic));
  put_number(&client->out, 1);
  put_text(&client->out, topic);
  put(&client->out, (byte[]){qos}, 1);
  if (request(client, 5) != qos) fail("the subscription was refused");
}

static void publish(Client *client, const char *topic, int qos, size_t body) {
  put_header(&client->out, PUBLISH | qos << 1, 2 + strlen(topic) + 2 * qos + body);
  put_text(&client->out, topic);
  if (qos) put_number(&client->out, published % 65535 + 1);
  memset(client->out.data + client->out.size, 'x', body);
  client->out.size += body;
  published++;
}

static void receive(Client *client) {
  Bytes *in = &client->in;
  ssize_t got = recv(client->fd, in->data + in->size, BUFFER - in->size, 0);
  if (got <= 0) fail("the broker hung up");
  in->size += got;
  size_t start = 0;
  for (;;) {
    size_t at = start + 1, length = 0;
    int more = 1;
    for (int shift = 0; more && at < in->size; shift += 7, at++) {
      length |= (size_t)(in->data[at] & 127) << shift;
      more = in->data[at] & 128;
    }
    if (more || at + length > in->size) break;
    byte header = in->data[start], *body = in->data + at;
    if (header == PUBACK) acknowledged++;
    if ((header & 0xf0) == PUBLISH) delivered++;
    if ((header & 0xf6) == (PUBLISH | 2)) {
      put_header(&client->out, PUBACK, 2);
      put(&client->out, body + 2 + (body[0] << 8 | body[1]), 2);
    }
    start = at + length;
  }
  consume(in, start);
}

static void run(Client *clients, int subscribers, const char *topic, int qos, size_t body, int span) {
  struct pollfd *polled = calloc(subscribers + 1, sizeof *polled);
  const long ahead = subscribers == 1 ? 1000 : 200;
  const double warm = seconds(CLOCK_MONOTONIC) + 1;
  double now, began = 0, cpu = 0;
  long before = 0;
  while ((now = seconds(CLOCK_MONOTONIC)) < warm + span) {
    if (!began && now >= warm) {
      began = now;
      before = delivered;
      cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
    }
    long done = delivered / subscribers;
    if (qos && acknowledged < done) done = acknowledged;
    while (published - done < ahead && clients[0].out.size + body + 100 < BUFFER) {
      publish(clients, topic, qos, body);
    }
    for (int index = 0; index <= subscribers; index++) {
      flush(clients + index);
      short events = POLLIN | (clients[index].out.size ? POLLOUT : 0);
      polled[index] = (struct pollfd){clients[index].fd, events, 0};
    }
    if (poll(polled, subscribers + 1, 5000) == 0) fail("messages are missing");
    for (int index = 0; index <= subscribers; index++) {
      if (polled[index].revents & ~POLLOUT) receive(clients + index);
    }
  }
  cpu = seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
  printf("%.0f %.2f\n", (delivered - before) / (now - began), cpu / (now - began));
}

int main(int argc, char **argv) {
  if (argc < 5) fail("usage: mqtt-load PORT QOS SUBSCRIBERS SECONDS [BODY_BYTES [persistent]]");
  int port = atoi(argv[1]), qos = atoi(argv[2]), subscribers = atoi(argv[3]), span = atoi(argv[4]);
  size_t buffer = span ? BUFFER : 128;
  Client *clients = calloc(subscribers + 1, sizeof *clients);
  char topic[40];
  clients[0] = dial(port, 0, 0, buffer);
  for (int index = 1; index <= subscribers; index++) {
    snprintf(topic, sizeof topic, "load/%d/%d", getpid(), span ? 0 : index);
    clients[index] = dial(port, index, argc > 6, buffer);
    subscribe(clients + index, topic, qos);
  }
  if (span) run(clients, subscribers, topic, qos, argc > 5 ? atoi(argv[5]) : 100, span);
  else {
    puts("subscribed");
    fflush(stdout);
    getchar();
  }
  // A clean login discards a persistent session.
  for (int index = 1; argc > 6 && index <= subscribers; index++) dial(port, index, 0, 128);
}
