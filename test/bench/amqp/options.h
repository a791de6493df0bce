// The load generator's options, given as name=number.
enum { STAMP = 16, MOST_LANES = 1024 };

static long port = 5672, pairs = 1, size = 16, seconds = 5, persistent, confirm, ack,
            prefetch = 1000, fanout, topics, rate, window = 5000, fill, drain, quorum, headers,
            channels = 1, reverse, priorities, ttl, matches, churn, keys, group, ids, dedup;

static const struct {
  const char *name;
  long *value;
  const char *help;
} options[] = {
    {"port", &port, "broker port on 127.0.0.1"},
    {"pairs", &pairs, "publisher/consumer pairs, each with its own queue and connections"},
    {"size", &size, "body bytes, 16 at least"},
    {"seconds", &seconds, "measured time, after one second of warm-up"},
    {"persistent", &persistent, "1: delivery mode 2"},
    {"confirm", &confirm, "N: publisher confirms, N unconfirmed at most"},
    {"ack", &ack, "N: manual acks, one per N deliveries; 0: auto-ack"},
    {"prefetch", &prefetch, "consumer prefetch under manual acks"},
    {"fanout", &fanout, "N: one publisher, a fanout exchange, N queues and consumers"},
    {"topics", &topics, "N: a topic exchange with N wildcard bindings; no key repeats soon"},
    {"rate", &rate, "N: messages a second per publisher; 0: as fast as they are consumed"},
    {"window", &window, "messages between a publisher and its consumer at most"},
    {"fill", &fill, "N: publish N confirmed messages with no consumer, and leave them"},
    {"drain", &drain, "N: consume the N messages that fill left"},
    {"quorum", &quorum, "1: declare quorum queues"},
    {"headers", &headers, "N: headers on each message, half of them changing"},
    {"channels", &channels, "N: channels on each connection, each with its own queue"},
    {"reverse", &reverse, "1: ack each run of `ack` deliveries one by one, last first"},
    {"priorities", &priorities, "N: a priority queue, and N priorities used in turn"},
    {"ttl", &ttl, "N: each message has an expiration of its own, of N ms or more"},
    {"matches", &matches, "N: a headers exchange with N bindings, each matched in turn"},
    {"churn", &churn, "N: N clients that each connect, publish once and close, over and over"},
    {"keys", &keys, "N: a header with N values used in turn; order is checked within each"},
    {"group", &group, "1: the queue orders by that header"},
    {"ids", &ids, "1: each message has a message-id of its own, as long as a UUID"},
    {"dedup", &dedup, "1: the queue deduplicates; N: with an x-cache-ttl of N ms"},
};

static void read_options(int argc, char **argv) {
  size_t count = sizeof options / sizeof *options;
  for (int a = 1; a < argc; a++) {
    char *value = argv[a];
    const char *name = strsep(&value, "=");
    size_t o = 0;
    while (o < count && strcmp(options[o].name, name)) o++;
    if (o < count && value) {
      *options[o].value = atol(value);
      continue;
    }
    for (o = 0; o < count; o++) fprintf(stderr, "%12s  %s\n", options[o].name, options[o].help);
    exit(2);
  }
  if (size < STAMP) die("size is 16 at least");
  if (channels > 256 || priorities > 256) die("256 channels or priorities at most");
  if (keys > MOST_LANES || (keys && (priorities || channels > 1))) die("1024 keys at most, alone");
  if (channels > 1 && (confirm || fill || priorities)) die("channels goes with ack alone");
  if (fill && !confirm) confirm = 5000;
  if (fill || drain || fanout) pairs = 1;
}
