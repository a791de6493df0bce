// The queues and bindings of a workload.
static char queue_names[4096][24];

static const char *exchange_name(void) {
  if (fanout) return "amq.fanout";
  if (topics) return "amq.topic";
  return matches ? "amq.headers" : "";
}

static void delete_queue(Wire *w, int queue) {
  method(w, 1, ID(50, 40));
  put(w, 0, 2);
  put_name(w, queue_names[queue]);
  put(w, 0, 1);
  call(w, ID(50, 41));
}

static void bind_queue(Wire *w, int queue, long number) {
  char key[64];
  sprintf(key, number % 2 ? "p%d.*.k%ld.#" : "p%d.eu.k%ld.*", queue, number);
  method(w, 1, ID(50, 20));
  put(w, 0, 2);
  put_name(w, queue_names[queue]);
  put_name(w, exchange_name());
  put_name(w, key);
  put(w, 0, 1);
  size_t table = begin_sized(w);
  if (matches) {
    put_text_field(w, "x-match", "all");
    put_text_field(w, "queue", queue_names[queue]);
    put_number_field(w, "tenant", number);
  }
  end_sized(w, table);
  call(w, ID(50, 21));
}

static void declare_queue(Wire *w, int queue) {
  delete_queue(w, queue);
  method(w, 1, ID(50, 10));
  put(w, 0, 2);
  put_name(w, queue_names[queue]);
  put(w, 2, 1);  // durable
  size_t table = begin_sized(w);
  if (quorum) put_text_field(w, "x-queue-type", "quorum");
  if (priorities) put_number_field(w, "x-max-priority", priorities - 1);
  if (group) put_text_field(w, "x-group-header", "key");
  if (dedup > 1) put_number_field(w, "x-cache-ttl", dedup);
  if (dedup) {
    put_name(w, "x-message-deduplication");
    put(w, 't' << 8 | 1, 2);
  }
  end_sized(w, table);
  call(w, ID(50, 11));
  for (long k = 0; k < (fanout ? 1 : topics + matches); k++) bind_queue(w, queue, k);
}
