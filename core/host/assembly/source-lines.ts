import { SourceMap } from 'node:module';

const SUFFIX = '?compiled';
const FRAME = /(file:\/\/[^\s?]+)\?compiled:(\d+):(\d+)/g;

/** The latest map of each compiled module, by the URL of its entry point. */
const maps = new Map<string, SourceMap>();

/** Notes the map of a module, and returns the comment that names the module in stack traces. */
export function noteSourceMap(href: string, map: string): string {
  maps.set(href, new SourceMap(JSON.parse(map)));
  return `//# sourceURL=${href}${SUFFIX}`;
}

/** Points stack frames at the author's own lines, which Node does not do for a `data:` module. */
export function withSourceLines(text: string): string {
  if (!text.includes(SUFFIX)) return text;
  return text.replace(FRAME, (frame, href, line, column) => {
    const origin = maps.get(href)?.findOrigin(Number(line), Number(column));
    if (!origin || !('fileName' in origin)) return frame;
    return `${new URL(origin.fileName, href)}:${origin.lineNumber}:${origin.columnNumber}`;
  });
}
