import { mapPaced } from '../../collections/paced.js';
import { BrokerError, invalid } from '../../message/errors.js';
import { parseInput } from '../input.js';
import { type Entry, entries, fileSchema, type Section, USER_SECTIONS } from './entries.js';

const BROKER_WIDE = ['vhosts', 'global_parameters', ...USER_SECTIONS];

/** Names an entry in an error, as in `queues[3] ('jobs')`. */
export function placeOf(section: Section, index: number, entry: unknown): string {
  const { name, source, destination } = Object(entry);
  const known = section === 'bindings' ? [source, destination] : [name];
  const names = known
    .filter((one) => typeof one === 'string')
    .map((one) => `'${one.slice(0, 255)}'`);
  return `${section}[${index}]${names.length > 0 ? ` (${names.join(' to ')})` : ''}`;
}

export const refusal = (place: string, cause: unknown): BrokerError =>
  invalid(`${place}: ${BrokerError.from(cause).message}`);

/** The sections of a definitions file, whose entries are checked as they are read. */
export class DefinitionsFile {
  private constructor(
    readonly sections: Readonly<Record<string, readonly unknown[] | null | undefined>>,
    private readonly only: string | undefined,
  ) {}

  /** For one vhost, every entry goes there, and what belongs to no vhost is ignored. */
  static async of(input: unknown, only?: string): Promise<DefinitionsFile> {
    const sections = await parseInput(fileSchema, input, 'the definitions');
    if (only !== undefined) for (const name of BROKER_WIDE) sections[name] = undefined;
    return new DefinitionsFile(sections, only);
  }

  /** Maps the entries of a section. An error from `use` is reported with the entry's place. */
  read<Name extends Section, Result>(
    section: Name,
    use: (entry: Entry<Name>) => Result | Promise<Result>,
  ): Promise<Result[]> {
    return mapPaced((this.sections[section] ?? []).entries(), async ([index, given]) => {
      const place = placeOf(section, index, given);
      const moved = this.only === undefined ? given : { ...Object(given), vhost: this.only };
      const entry = await parseInput<unknown>(entries[section], moved, place);
      try {
        return await use(entry as Entry<Name>);
      } catch (error) {
        throw refusal(place, error);
      }
    });
  }
}
