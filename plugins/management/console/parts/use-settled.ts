import { useEffect, useState } from 'preact/hooks';

const PAUSE_MS = 150;

/** Follows text that is being typed, but only when the typing pauses. */
export function useSettled(text: string): string {
  const [settled, setSettled] = useState(text);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(text), PAUSE_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return settled;
}
