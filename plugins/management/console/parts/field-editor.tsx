import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { decodeJson } from '../api/json.js';
import type { Fields } from '../api/types.js';
import { valueText } from '../format.js';

const KINDS = ['text', 'number', 'boolean', 'JSON'] as const;
type Kind = (typeof KINDS)[number];

/** Keys that are offered at one click, with the kind of value that each takes. */
export type Suggestions = Readonly<Record<string, Kind>>;

interface Row {
  readonly id: number;
  readonly key: string;
  readonly text: string;
  readonly kind: Kind;
}

let rowCount = 0;

function newRow(key: string, kind: Kind, text = kind === 'boolean' ? 'true' : ''): Row {
  return { id: rowCount++, key, kind, text };
}

function kindOf(value: unknown): Kind {
  if (typeof value === 'string') return 'text';
  if (typeof value === 'number' || typeof value === 'bigint') return 'number';
  return typeof value === 'boolean' ? 'boolean' : 'JSON';
}

function parse({ key, text, kind }: Row): unknown {
  if (kind === 'text') return text;
  let value: unknown;
  try {
    value = decodeJson(text);
  } catch {
    throw new Error(`The value of ${key} is not ${kind === 'JSON' ? kind : `a ${kind}`}.`);
  }
  if (kind === 'JSON' || kind === kindOf(value)) return value;
  throw new Error(`The value of ${key} is not a ${kind}.`);
}

/** The table that the editor of this name holds. */
export function readFields(data: FormData, name: string): Fields {
  const rows: Row[] = JSON.parse(String(data.get(name)));
  return Object.fromEntries(rows.filter((row) => row.key).map((row) => [row.key, parse(row)]));
}

interface FieldEditorProps {
  label: string;
  name: string;
  initial?: Fields;
  suggestions?: Suggestions;
}

/** Edits a table of typed values: arguments, headers or the definition of a policy. */
export function FieldEditor(props: FieldEditorProps): VNode {
  const { label, name, initial = {}, suggestions = {} } = props;
  const [rows, setRows] = useState(() =>
    Object.entries(initial).map(([key, value]) => newRow(key, kindOf(value), valueText(value))),
  );
  const unused = Object.entries(suggestions).filter(([key]) => !rows.some((r) => r.key === key));

  function add(button: HTMLElement, row: Row): void {
    const editor = button.closest('fieldset');
    setRows([...rows, row]);
    requestAnimationFrame(() => {
      const inputs = [...(editor?.querySelectorAll<HTMLElement>('.field-row input') ?? [])];
      inputs.at(row.key ? -1 : -2)?.focus();
    });
  }

  return (
    <fieldset>
      <legend>{label}</legend>
      <input type="hidden" name={name} value={JSON.stringify(rows)} />
      {rows.map((row, index) => (
        <FieldRow
          key={row.id}
          row={row}
          onEdit={(edit) => setRows(rows.with(index, { ...row, ...edit }))}
          onRemove={() => setRows(rows.toSpliced(index, 1))}
        />
      ))}
      <div class="chips">
        {unused.map(([key, kind]) => (
          <button key={key} type="button" onClick={(e) => add(e.currentTarget, newRow(key, kind))}>
            {key}
          </button>
        ))}
        <button type="button" onClick={(e) => add(e.currentTarget, newRow('', 'text'))}>
          + Add
        </button>
      </div>
    </fieldset>
  );
}

interface FieldRowProps {
  row: Row;
  onEdit: (edit: Partial<Row>) => void;
  onRemove: () => void;
}

function FieldRow({ row, onEdit, onRemove }: FieldRowProps): VNode {
  return (
    <div class="field-row">
      <input
        aria-label="Key"
        placeholder="key"
        value={row.key}
        onInput={(event) => onEdit({ key: event.currentTarget.value })}
      />
      <input
        aria-label={`Value of ${row.key}`}
        placeholder="value"
        value={row.text}
        onInput={(event) => onEdit({ text: event.currentTarget.value })}
      />
      <select
        aria-label={`Type of ${row.key}`}
        value={row.kind}
        onChange={(event) => onEdit({ kind: event.currentTarget.value as Kind })}
      >
        {KINDS.map((kind) => (
          <option key={kind}>{kind}</option>
        ))}
      </select>
      <button type="button" aria-label={`Remove ${row.key}`} onClick={onRemove}>
        ×
      </button>
    </div>
  );
}
