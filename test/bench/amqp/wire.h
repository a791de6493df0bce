// As much of an AMQP 0-9-1 client as the load generator needs: buffers, frames and the socket.
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { METHOD = 1, HEADER = 2, BODY = 3, FRAME_END = 0xCE, FRAME_MAX = 131072 };
#define ID(class, method) ((class) << 16 | (method))
#define SECOND 1000000000ull

typedef struct Wire Wire;
typedef void OnFrame(Wire *, int type, int channel, const uint8_t *payload, uint32_t size);

struct Wire {
  int fd;
  uint8_t *in, *out;
  size_t in_size, in_length, out_length, out_sent, frame_start;
  uint64_t read_at;
  OnFrame *on_frame;
};

static void die(const char *why) {
  fprintf(stderr, "amqp-load: %s\n", why);
  exit(1);
}

static uint64_t now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * SECOND + time.tv_nsec;
}

static uint64_t get(const uint8_t *from, int bytes) {
  uint64_t value = 0;
  while (bytes--) value = value << 8 | *from++;
  return value;
}

static void put(Wire *w, uint64_t value, int bytes) {
  while (bytes--) w->out[w->out_length++] = value >> 8 * bytes;
}

static void put_bytes(Wire *w, const void *bytes, size_t size) {
  memcpy(w->out + w->out_length, bytes, size);
  w->out_length += size;
}

// A string behind a length of this many bytes.
static void put_sized(Wire *w, const char *text, int bytes) {
  put(w, strlen(text), bytes);
  put_bytes(w, text, strlen(text));
}

static void put_name(Wire *w, const char *name) { put_sized(w, name, 1); }

static void put_text_field(Wire *w, const char *name, const char *value) {
  put_name(w, name);
  put(w, 'S', 1);
  put_sized(w, value, 4);
}

static void put_number_field(Wire *w, const char *name, uint32_t value) {
  put_name(w, name);
  put(w, 'I', 1);
  put(w, value, 4);
}

// Leaves room for the 4-byte length of a frame or table, which `end_sized` fills in.
static size_t begin_sized(Wire *w) {
  put(w, 0, 4);
  return w->out_length;
}

static void end_sized(Wire *w, size_t start) {
  uint32_t size = htonl(w->out_length - start);
  memcpy(w->out + start - 4, &size, 4);
}

static void begin(Wire *w, int type, int channel) {
  put(w, type, 1);
  put(w, channel, 2);
  w->frame_start = begin_sized(w);
}

static void method(Wire *w, int channel, int id) {
  begin(w, METHOD, channel);
  put(w, id, 4);
}

static void end(Wire *w) {
  end_sized(w, w->frame_start);
  put(w, FRAME_END, 1);
}

static void flush(Wire *w) {
  while (w->out_sent < w->out_length) {
    ssize_t sent = send(w->fd, w->out + w->out_sent, w->out_length - w->out_sent, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) return;
    if (sent < 0) die("the broker closed the connection");
    w->out_sent += sent;
  }
  w->out_length = w->out_sent = 0;
}

// Reads what has arrived, and returns whether the method `wanted` was among it.
static int receive(Wire *w, int wanted) {
  ssize_t got = read(w->fd, w->in + w->in_length, w->in_size - w->in_length);
  if (got < 0 && errno == EAGAIN) return 0;
  if (got <= 0) die("the broker closed the connection");
  w->in_length += got;
  w->read_at = now_ns();
  size_t at = 0;
  int seen = 0;
  while (w->in_length - at >= 8) {
    const uint8_t *frame = w->in + at, *payload = frame + 7;
    uint32_t size = get(frame + 3, 4);
    if (size > FRAME_MAX - 8) die("a frame is larger than the negotiated maximum");
    if (w->in_length - at < size + 8) break;
    if (payload[size] != FRAME_END) die("a frame has no end marker");
    at += size + 8;
    int id = frame[0] == METHOD ? get(payload, 4) : -1;
    if (id == ID(10, 50) || id == ID(20, 40)) die(strndup((char *)payload + 7, payload[6]));
    if (w->on_frame) w->on_frame(w, frame[0], get(frame + 1, 2), payload, size);
    seen |= id == wanted;
  }
  memmove(w->in, w->in + at, w->in_length -= at);
  return seen;
}

static void await(Wire *w, int reply) {
  do {
    flush(w);
    struct pollfd ready = {w->fd, POLLIN | (w->out_length ? POLLOUT : 0), 0};
    if (poll(&ready, 1, 30000) == 0) die("no reply in 30 s");
  } while (!receive(w, reply));
}

// Ends a method frame, and waits for the reply.
static void call(Wire *w, int reply) {
  end(w);
  await(w, reply);
}

static void allocate(Wire *w, size_t capacity, OnFrame *on_frame) {
  *w = (Wire){.in = malloc(capacity / 2), .in_size = capacity / 2, .out = malloc(capacity)};
  w->on_frame = on_frame;
}

// Logs in as guest on loopback, and opens the channels from 1 up.
static void log_in(Wire *w, int port, int channels) {
  struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  w->fd = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(w->fd, (struct sockaddr *)&to, sizeof to)) die("cannot connect");
  setsockopt(w->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  fcntl(w->fd, F_SETFL, O_NONBLOCK);
  put_bytes(w, "AMQP\0\0\x09\x01", 8);
  await(w, ID(10, 10));

  method(w, 0, ID(10, 11));
  put(w, 0, 4);
  put_name(w, "PLAIN");
  put(w, 12, 4);
  put_bytes(w, "\0guest\0guest", 12);
  put_name(w, "en_US");
  call(w, ID(10, 30));

  method(w, 0, ID(10, 31));
  put(w, 2047, 2);
  put(w, FRAME_MAX, 4);
  put(w, 0, 2);
  end(w);
  method(w, 0, ID(10, 40));
  put_name(w, "/");
  put(w, 0, 2);
  call(w, ID(10, 41));

  for (int channel = 1; channel <= channels; channel++) {
    method(w, channel, ID(20, 10));
    put(w, 0, 1);
    call(w, ID(20, 11));
  }
}

static void log_out(Wire *w) {
  method(w, 0, ID(10, 50));
  put(w, 200, 2);
  put(w, 0, 5);
  call(w, ID(10, 51));
  // A reset leaves no socket in TIME_WAIT, of which a run of churn would make too many.
  setsockopt(w->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
  close(w->fd);
}
