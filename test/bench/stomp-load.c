// One STOMP publisher and its subscribers, on one thread. It prints the deliveries a second, and
// the share of a core that it took itself.
//
//   stomp-load PORT SECONDS DESTINATION SUBSCRIBERS BODY_BYTES [ack] [persistent] [unique]
//
// ack: client-individual acks for every message. persistent: with a receipt for every message.
// unique: every message has a correlation-id of its own.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BUFFER = 1 << 20, WINDOW = 2000, MOST_SUBSCRIBERS = 100, WARM_UP = 1 };

typedef struct {
  int fd;
  char *in, *out;
  size_t in_size, out_size;
  long messages, receipts;
} Client;

static Client clients[1 + MOST_SUBSCRIBERS];
static int count, acking, persistent, unique;

static void fail(const char *what) {
  fprintf(stderr, "stomp-load: %s\n", what);
  exit(1);
}

static double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static void append(Client *client, const char *bytes, size_t size) {
  if (client->out_size + size > BUFFER) fail("the broker has stopped reading");
  memcpy(client->out + client->out_size, bytes, size);
  client->out_size += size;
}

static void line(Client *client, const char *format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  append(client, text, vsnprintf(text, sizeof text, format, arguments));
  va_end(arguments);
}

static void end_frame(Client *client, const char *body, size_t size) {
  append(client, "\n", 1);
  append(client, body, size + 1);
}

static void handle(Client *client, const char *frame) {
  if (*frame == 'E') fail(frame);
  if (*frame == 'R') client->receipts++;
  if (*frame != 'M') return;
  client->messages++;
  if (!acking) return;
  const char *id = strstr(frame, "\nack:") + 5;
  append(client, "ACK\nid:", 7);
  append(client, id, strchr(id, '\n') + 1 - id);
  end_frame(client, "", 0);
}

// No body here holds a NUL, so that is where a frame ends.
static void receive(Client *client) {
  ssize_t size = recv(client->fd, client->in + client->in_size, BUFFER - client->in_size, 0);
  if (size <= 0) fail("the broker hung up");
  char *frame = client->in, *end = client->in + client->in_size + size;
  for (char *nul; (nul = memchr(frame, 0, end - frame)); frame = nul + 1) {
    while (*frame == '\n') frame++;
    handle(client, frame);
  }
  client->in_size = end - frame;
  memmove(client->in, frame, client->in_size);
}

static void flush(Client *client) {
  ssize_t size = send(client->fd, client->out, client->out_size, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size < 0 && errno != EAGAIN) fail(strerror(errno));
  if (size <= 0) return;
  client->out_size -= size;
  memmove(client->out, client->out + size, client->out_size);
}

static void exchange_bytes(void) {
  struct pollfd polls[1 + MOST_SUBSCRIBERS];
  for (int i = 0; i < count; i++) {
    polls[i] = (struct pollfd){clients[i].fd, POLLIN | (clients[i].out_size ? POLLOUT : 0), 0};
  }
  if (poll(polls, count, 10000) <= 0) fail("the broker is silent");
  for (int i = 0; i < count; i++) {
    if (polls[i].revents & ~POLLOUT) receive(&clients[i]);
    if (polls[i].revents & POLLOUT) flush(&clients[i]);
  }
}

static Client *log_in(int port) {
  Client *client = &clients[count++];
  struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons(port)};
  to.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  *client = (Client){.fd = socket(AF_INET, SOCK_STREAM, 0), .in = malloc(BUFFER), .out = malloc(BUFFER)};
  if (connect(client->fd, (struct sockaddr *)&to, sizeof to)) fail(strerror(errno));
  setsockopt(client->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  line(client, "CONNECT\naccept-version:1.2\nhost:/\nlogin:guest\npasscode:guest\n");
  end_frame(client, "", 0);
  return client;
}

// The messages that every subscriber has had and, if they are persistent, that have a receipt.
static long completed(void) {
  long least = persistent ? clients[0].receipts : clients[1].messages;
  for (int i = 1; i < count; i++) {
    if (clients[i].messages < least) least = clients[i].messages;
  }
  return least;
}

static void publish_for(double duration, const char *head, const char *body) {
  static long sent;
  Client *publisher = &clients[0];
  size_t head_size = strlen(head), body_size = strlen(body);
  for (double end = seconds(CLOCK_MONOTONIC) + duration; seconds(CLOCK_MONOTONIC) < end;) {
    for (long limit = completed() + WINDOW; sent < limit && publisher->out_size < BUFFER / 4; sent++) {
      append(publisher, head, head_size);
      if (persistent) line(publisher, "persistent:true\nreceipt:%ld\n", sent);
      if (unique) line(publisher, "correlation-id:%ld\n", sent);
      end_frame(publisher, body, body_size);
    }
    exchange_bytes();
  }
}

int main(int argc, char **argv) {
  if (argc < 6) fail("see the head of stomp-load.c for the arguments");
  int port = atoi(argv[1]), subscribers = atoi(argv[4]), size = atoi(argv[5]);
  if (subscribers < 1 || subscribers > MOST_SUBSCRIBERS) fail("from 1 to 100 subscribers, please");
  for (int i = 6; i < argc; i++) {
    acking |= !strcmp(argv[i], "ack");
    persistent |= !strcmp(argv[i], "persistent");
    unique |= !strcmp(argv[i], "unique");
  }
  // The queue is durable, and goes when its subscriber does.
  const char *queue = strncmp(argv[3], "/queue/", 7) ? "" : "auto-delete:true\n";
  Client *publisher = log_in(port);
  while (count <= subscribers) {
    Client *client = log_in(port);
    line(client, "SUBSCRIBE\nid:0\ndestination:%s\n%sreceipt:0\n", argv[3], queue);
    if (acking) line(client, "ack:client-individual\nprefetch-count:1000\n");
    end_frame(client, "", 0);
    while (!client->receipts) exchange_bytes();
  }

  char head[512], *body = memset(calloc(size + 1, 1), 'x', size);
  line(publisher, "SEND\ndestination:%s\n%s", argv[3], queue);
  end_frame(publisher, "", 0);
  snprintf(head, sizeof head, "SEND\ndestination:%s\ncontent-type:text/plain\ncontent-length:%d\n", argv[3], size);
  publish_for(WARM_UP, head, body);
  long before = completed();
  double start = seconds(CLOCK_MONOTONIC), busy = seconds(CLOCK_PROCESS_CPUTIME_ID);
  publish_for(atof(argv[2]), head, body);
  double elapsed = seconds(CLOCK_MONOTONIC) - start;
  busy = seconds(CLOCK_PROCESS_CPUTIME_ID) - busy;
  printf("%.0f %.2f\n", (completed() - before) * subscribers / elapsed, busy / elapsed);
}
