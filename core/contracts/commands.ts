/** A command of `warrenctl`, which runs in the broker. */
export interface Command {
  /** What follows the name, as in `[-p VHOST] QUEUE`. */
  readonly usage?: string;
  readonly description: string;
  /** The fewest and the most arguments. By default it takes none. */
  readonly arity?: readonly [fewest: number, most: number];
  /** Its flags by long name, besides `-p` and those of `warrenctl` itself. */
  readonly flags?: Readonly<Record<string, 'string' | 'boolean'>>;
  /** What it throws is shown to the operator, and its code decides the exit status. */
  run(call: CommandCall): CommandResult | Promise<CommandResult>;
}

export interface CommandCall {
  readonly args: readonly string[];
  /** The value of `-p`, or `/`. */
  readonly vhost: string;
  /** By long name. `vhost` is among them only if `-p` was given. */
  readonly flags: Readonly<Record<string, string | boolean | undefined>>;
}

export interface CommandResult {
  /** Says what was done, as in `Listing queues for vhost / ...`. `-q` leaves it out. */
  readonly banner?: string | readonly string[];
  /** A table, shown with tabs or as JSON. Each row has a JSON value for each column. */
  readonly columns?: readonly string[];
  readonly rows?: readonly Readonly<Record<string, unknown>>[];
  /** Any other output, and the same as a JSON value for `--formatter json`. */
  readonly text?: string;
  readonly data?: unknown;
  /** The work goes on: `warrenctl` shows the banner as its progress, and then runs this line. */
  readonly next?: readonly string[];
  /** For a failure whose exit status no error code gives. Otherwise a command throws. */
  readonly failure?: { readonly status: number; readonly reason: string };
}
