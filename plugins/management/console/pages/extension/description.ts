import type { Fields } from '../../api/types.js';

/** A page that a plugin adds, as `GET /api/pages` gives it. It is data, and brings no code. */
export interface PageDescription {
  name: string;
  title: string;
  description?: string;
  source: string;
  columns: string[];
  follow?: string;
  search?: { label: string; parameter: string };
  toggle?: Toggle;
  rowActions?: RowAction[];
}

export interface Toggle {
  label: string;
  path: string;
  field: string;
}

export interface RowAction {
  label: string;
  method: 'PUT' | 'POST' | 'DELETE';
  path: string;
  confirm?: boolean;
}

/** Puts a value in place of each `:name` of a path. */
export function fill(template: string, values: Fields): string {
  return template.slice(1).replace(/:(\w+)/g, (_, name) => encodeURIComponent(`${values[name]}`));
}
