import { otherCase, WORD } from './byte-set.js';
import type { Instruction, Program } from './compiler.js';
import type { Anchor } from './syntax.js';

/** The limits count steps, not time, so every node and every start comes to the same verdict. */
const MAX_STEPS = 2_000_000;
/** Lower, since only a program with registers can take exponential time. */
const MAX_STEPS_WITH_REGISTERS = 250_000;
const NEWLINE = 10;

/** One way to go on with a match. */
interface Thread {
  readonly instruction: Instruction;
  readonly position: number;
  readonly registers: readonly number[];
}

/** Whether a program matches anywhere in the bytes, or `undefined` if that takes too many steps. */
export function search(program: Program, text: Uint8Array): boolean | undefined {
  return new Matcher(program, text).search();
}

/** Backtracks in PCRE's order. Where it can, it tries each branch only once at each position. */
class Matcher {
  private stepsLeft: number;

  constructor(
    private readonly program: Program,
    private readonly text: Uint8Array,
  ) {
    this.stepsLeft = program.usesRegisters ? MAX_STEPS_WITH_REGISTERS : MAX_STEPS;
  }

  search(): boolean | undefined {
    const instruction = this.program.start;
    const anchored = instruction.kind === 'anchor' && instruction.anchor === 'start';
    const pending: Thread[] = [];
    for (let position = anchored ? 0 : this.text.length; position >= 0; position--) {
      pending.push({ instruction, position, registers: [] });
    }
    const found = this.run(pending) !== undefined;
    return this.stepsLeft < 0 ? undefined : found;
  }

  /** The end of the first match that these threads lead to. The last thread goes first. */
  private run(pending: Thread[]): Thread | undefined {
    const visited = this.program.usesRegisters ? undefined : new Set<number>();
    while (pending.length > 0 && this.stepsLeft >= 0) {
      const end = this.follow(pending.pop()!, pending, visited);
      if (end) return end;
    }
    return undefined;
  }

  /** Follows a thread until it matches or fails, and adds to `pending` the branches that it passes. */
  private follow(thread: Thread, pending: Thread[], visited?: Set<number>): Thread | undefined {
    const { text } = this;
    let { instruction, position, registers } = thread;
    while (--this.stepsLeft >= 0) {
      switch (instruction.kind) {
        case 'match':
          return { instruction, position, registers };
        case 'byte': {
          const byte = text[position++];
          if (byte !== instruction.byte && byte !== instruction.otherCase) return undefined;
          break;
        }
        case 'set':
          if (position === text.length || !instruction.set[text[position++]!]) return undefined;
          break;
        case 'anchor':
          if (!isAt(instruction.anchor, text, position)) return undefined;
          break;
        case 'step-back':
          position -= instruction.length;
          if (position < 0) return undefined;
          break;
        case 'split': {
          const visit = instruction.id * (text.length + 1) + position;
          if (visited?.has(visit)) return undefined;
          visited?.add(visit);
          pending.push({ instruction: instruction.otherwise, position, registers });
          break;
        }
        case 'atomic': {
          const end = this.run([{ instruction: instruction.body, position, registers }]);
          if (!end) return undefined;
          ({ position, registers } = end);
          break;
        }
        case 'lookaround': {
          const end = this.run([{ instruction: instruction.body, position, registers }]);
          if ((end !== undefined) === instruction.negated) return undefined;
          registers = end?.registers ?? registers;
          break;
        }
        case 'save':
          registers = Object.assign([...registers], { [instruction.register]: position });
          this.stepsLeft -= registers.length;
          break;
        case 'exit-if-empty':
          if (registers[instruction.register] !== position) break;
          instruction = instruction.exit;
          continue;
        case 'reference': {
          const { register, caseless } = instruction;
          const end = registers[register + 1];
          if (end === undefined) return undefined;
          for (let at = registers[register]!; at < end; at++) {
            const byte = text[position++];
            if (byte !== text[at] && !(caseless && byte === otherCase(text[at]!))) return undefined;
          }
        }
      }
      instruction = instruction.next;
    }
    return undefined;
  }
}

function isAt(anchor: Anchor, text: Uint8Array, position: number): boolean {
  const atEnd = position === text.length;
  switch (anchor) {
    case 'start':
      return position === 0;
    case 'end':
      return atEnd;
    case 'end-or-final-newline':
      return atEnd || (position === text.length - 1 && text[position] === NEWLINE);
    case 'line-start':
      return position === 0 || (!atEnd && text[position - 1] === NEWLINE);
    case 'line-end':
      return atEnd || text[position] === NEWLINE;
    default: {
      const isBoundary = WORD[text[position - 1] ?? 0] !== WORD[text[position] ?? 0];
      return isBoundary === (anchor === 'word-boundary');
    }
  }
}
