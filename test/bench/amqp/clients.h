// Publishers and consumers. A body starts with its publisher, its lane (a channel, priority or key),
// its number in that lane and its time, so a lost, repeated or reordered message fails the run.
enum { SAMPLES = 1 << 22 };

typedef struct {
  Wire wire;
  int index;
  uint64_t sent, confirmed, received;
  uint8_t *early;  // confirms that came out of order
  struct Lane {
    uint64_t next, tag, unacked, body_left;
  } lanes[MOST_LANES];
} Client;

static uint32_t *samples, sample_count;
static int measuring;

static void put_headers(Client *c) {
  static const char *names[] = {"traceparent", "attempt", "content-language", "sent-at", "origin",
                                "sequence", "schema", "shard", "user-agent", "version"};
  Wire *w = &c->wire;
  size_t table = begin_sized(w);
  for (long h = 0; h < headers; h++) {
    if (h % 2) put_number_field(w, names[h % 10], c->sent + h);
    else put_text_field(w, names[h % 10], "a value of a usual length");
  }
  if (keys) {
    char key[32];
    sprintf(key, "account-%lu", c->sent % keys);
    put_text_field(w, "key", key);
  }
  if (matches) {
    put_text_field(w, "queue", queue_names[c->index]);
    put_number_field(w, "tenant", c->sent % matches);
  }
  end_sized(w, table);
}

static void publish(Client *c, uint64_t now) {
  Wire *w = &c->wire;
  int lane = c->sent % (keys ? keys : priorities ? priorities : channels);
  int channel = keys || priorities ? 1 : lane + 1;
  char text[64];
  if (topics) sprintf(text, "p%d.eu.k%lu.s%lu", c->index, c->sent % topics, c->sent % 100003);
  method(w, channel, ID(60, 40));
  put(w, 0, 2);
  put_name(w, exchange_name());
  put_name(w, topics ? text : queue_names[c->index * channels + channel - 1]);
  put(w, 0, 1);
  end(w);

  begin(w, HEADER, channel);
  put(w, ID(60, 0), 4);
  put(w, size, 8);
  int table = headers || matches || keys;
  put(w, table << 13 | 1 << 12 | !!priorities << 11 | !!ttl << 8 | !!ids << 7, 2);
  if (table) put_headers(c);
  put(w, persistent ? 2 : 1, 1);
  if (priorities) put(w, lane, 1);
  if (ttl) {
    sprintf(text, "%lu", ttl + c->sent * 7919 % 10000);
    put_name(w, text);
  }
  if (ids) {
    sprintf(text, "%016lx-%02x-%016lx", c->sent * 0x9e3779b97f4a7c15, c->index & 0xff, c->sent);
    put_name(w, text);
  }
  end(w);

  for (long at = 0; at < size; at += FRAME_MAX - 8) {
    long length = size - at < FRAME_MAX - 8 ? size - at : FRAME_MAX - 8;
    begin(w, BODY, channel);
    if (at == 0) {
      put(w, c->index, 2);
      put(w, lane, 2);
      put(w, c->lanes[lane].next++, 4);
      put(w, now, 8);
      length -= STAMP;
    }
    memset(w->out + w->out_length, 'x', length);
    w->out_length += length;
    end(w);
  }
  c->sent++;
}

static void on_confirm(Client *c, uint64_t tag, int multiple) {
  if (tag > c->sent) die("a confirm for a message that was never sent");
  if (!multiple && tag > c->confirmed) c->early[tag % confirm] = 1;
  while (c->confirmed < c->sent) {
    if (!(multiple && c->confirmed < tag) && !c->early[(c->confirmed + 1) % confirm]) break;
    c->early[++c->confirmed % confirm] = 0;
  }
}

static void send_acks(Client *c, int channel) {
  struct Lane *own = c->lanes + channel - 1;
  for (uint64_t back = 0; back < (reverse ? own->unacked : 1); back++) {
    method(&c->wire, channel, ID(60, 80));
    put(&c->wire, own->tag - back, 8);
    put(&c->wire, !reverse && own->unacked > 1, 1);
    end(&c->wire);
  }
  own->unacked = 0;
}

static void on_body(Client *c, int channel, const uint8_t *body, uint32_t length) {
  struct Lane *own = c->lanes + channel - 1;
  if (own->body_left == (uint64_t)size) {
    int intact = length >= STAMP && get(body, 2) == (fanout ? 0u : (unsigned)c->index);
    if (!intact || get(body + 4, 4) != c->lanes[get(body + 2, 2) % MOST_LANES].next++) {
      die("a message was lost, repeated or reordered");
    }
    if (measuring && sample_count < SAMPLES && (rate || c->received % 16 == 0)) {
      samples[sample_count++] = (c->wire.read_at - get(body + 8, 8)) / 1000;
    }
  }
  if (length > own->body_left) die("a body is too long");
  if ((own->body_left -= length)) return;
  c->received++;
  if (ack && ++own->unacked >= (uint64_t)ack) send_acks(c, channel);
}

static void on_frame(Wire *w, int type, int channel, const uint8_t *payload, uint32_t length) {
  Client *c = (Client *)w;
  if (type == BODY) on_body(c, channel, payload, length);
  else if (type == HEADER) {
    if (get(payload + 4, 8) != (uint64_t)size) die("a body has the wrong length");
    c->lanes[channel - 1].body_left = size;
  } else if (type == METHOD) {
    int id = get(payload, 4);
    if (id == ID(60, 60)) c->lanes[channel - 1].tag = get(payload + 5 + payload[4], 8);
    else if (id == ID(60, 80)) on_confirm(c, get(payload + 4, 8), payload[12] & 1);
    else if (id == ID(60, 120)) die("the broker refused a message");
  }
}

static void open_client(Client *c, int index) {
  allocate(&c->wire, 2 * size + (1 << 20), on_frame);
  c->index = index;
  c->early = calloc(confirm + 1, 1);
  log_in(&c->wire, port, channels);
}

static void start_publisher(Client *c) {
  if (!confirm) return;
  method(&c->wire, 1, ID(85, 10));
  put(&c->wire, 0, 1);
  call(&c->wire, ID(85, 11));
}

static void start_consumer(Client *c) {
  Wire *w = &c->wire;
  for (int channel = 1; channel <= channels; channel++) {
    if (ack) {
      method(w, channel, ID(60, 10));
      put(w, 0, 4);
      put(w, prefetch, 2);
      put(w, 0, 1);
      call(w, ID(60, 11));
    }
    method(w, channel, ID(60, 20));
    put(w, 0, 2);
    put_name(w, queue_names[c->index * channels + channel - 1]);
    put_name(w, "c");
    put(w, ack ? 0 : 2, 1);
    put(w, 0, 4);
    call(w, ID(60, 21));
  }
}
