import { invalid } from '../../message/errors.js';
import { type Expression, lengthRange } from './syntax.js';

/** A node of the graph that the matcher walks. `next` is where it goes if the node matches. */
export type Instruction =
  | { kind: 'match' }
  | (Extract<Expression, { kind: 'byte' | 'set' | 'anchor' | 'step-back' }> & { next: Instruction })
  /** Tries `next`, and `otherwise` if that fails. */
  | { kind: 'split'; id: number; next: Instruction; otherwise: Instruction }
  /** Matches `body` alone, and never goes back into it. */
  | { kind: 'atomic'; body: Instruction; next: Instruction }
  | { kind: 'lookaround'; body: Instruction; negated: boolean; next: Instruction }
  /** Puts the position in a register. */
  | { kind: 'save'; register: number; next: Instruction }
  /** Leaves a loop whose last round, which began at the saved position, has matched nothing. */
  | { kind: 'exit-if-empty'; register: number; exit: Instruction; next: Instruction }
  /** Matches the text between the positions in `register` and the register after it. */
  | { kind: 'reference'; register: number; caseless: boolean; next: Instruction };

export interface Program {
  readonly start: Instruction;
  /** Without registers, what fails once at a position fails there always. */
  readonly usesRegisters: boolean;
}

type Split = Extract<Instruction, { kind: 'split' }>;
type Repeat = Extract<Expression, { kind: 'repeat' }>;

const MAX_NODES = 100_000;
const MATCH: Instruction = { kind: 'match' };

function* descendants(node: Expression): Iterable<Expression> {
  yield node;
  if ('body' in node) yield* descendants(node.body);
  if ('items' in node) for (const item of node.items) yield* descendants(item);
}

export function compileExpression(expression: Expression): Program {
  const compiler = new Compiler(expression);
  const start = compiler.compile(expression, MATCH);
  return { start, usesRegisters: compiler.registerCount > 0 };
}

class Compiler {
  registerCount = 0;
  private nodeCount = 0;
  private splitCount = 0;
  /** The first of two registers, for each group that a back-reference names. */
  private readonly groupRegisters = new Map<number, number>();
  /** Whether any loop tests for an empty round. If one does, all must. */
  private readonly checksLoops: boolean;

  constructor(expression: Expression) {
    for (const node of descendants(expression)) {
      if (node.kind !== 'reference' || this.groupRegisters.has(node.group)) continue;
      this.groupRegisters.set(node.group, this.registerCount);
      this.registerCount += 2;
    }
    // The matcher's memory of visits ends an empty loop too, but may find another match first.
    // Only back-references and atomic groups can tell one match from another.
    this.checksLoops = this.registerCount > 0 || hasAtomicEmptyLoop(expression, false);
  }

  /** The instructions that match `node`, and then go on to `next`. */
  compile(node: Expression, next: Instruction): Instruction {
    if (++this.nodeCount > MAX_NODES) throw invalid('the pattern repeats too much');
    switch (node.kind) {
      case 'sequence':
        return node.items.reduceRight((rest, item) => this.compile(item, rest), next);
      case 'choice':
        return node.items
          .map((item) => this.compile(item, next))
          .reduceRight((rest, first) => this.split(first, rest, false));
      case 'repeat':
        return this.repeat(node, next);
      case 'atomic':
      case 'lookaround':
        return { ...node, body: this.compile(node.body, MATCH), next };
      case 'capture': {
        const register = this.groupRegisters.get(node.group);
        if (register === undefined) return this.compile(node.body, next);
        const body = this.compile(node.body, { kind: 'save', register: register + 1, next });
        return { kind: 'save', register, next: body };
      }
      case 'reference':
        return { ...node, register: this.groupRegisters.get(node.group)!, next };
      default:
        return { ...node, next };
    }
  }

  private repeat({ body, min, max, lazy }: Repeat, next: Instruction): Instruction {
    let rest = next;
    let required = min;
    if (max === Infinity) {
      rest = this.loop(body, lazy, next);
      if (min === 0) return this.split(rest, next, lazy);
      required--;
    } else {
      for (let round = min; round < max; round++) {
        rest = this.split(this.compile(body, rest), next, lazy);
      }
    }
    for (let round = 0; round < required; round++) rest = this.compile(body, rest);
    return rest;
  }

  /** One round or more. */
  private loop(body: Expression, lazy: boolean, exit: Instruction): Instruction {
    const again = this.split(exit, exit, lazy);
    let round: Instruction;
    if (this.checksLoops && lengthRange(body)[0] === 0) {
      const register = this.registerCount++;
      const next = this.compile(body, { kind: 'exit-if-empty', register, exit, next: again });
      round = { kind: 'save', register, next };
    } else round = this.compile(body, again);
    again[lazy ? 'otherwise' : 'next'] = round;
    return round;
  }

  private split(one: Instruction, other: Instruction, swapped: boolean): Split {
    const [next, otherwise] = swapped ? [other, one] : [one, other];
    return { kind: 'split', id: this.splitCount++, next, otherwise };
  }
}

/** Whether an atomic group holds a loop whose body can match nothing. */
function hasAtomicEmptyLoop(node: Expression, inAtomic: boolean): boolean {
  if ('items' in node) return node.items.some((item) => hasAtomicEmptyLoop(item, inAtomic));
  if (!('body' in node)) return false;
  const isLoop = node.kind === 'repeat' && node.max === Infinity;
  if (inAtomic && isLoop && lengthRange(node.body)[0] === 0) return true;
  return hasAtomicEmptyLoop(node.body, inAtomic || node.kind === 'atomic');
}
