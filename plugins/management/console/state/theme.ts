import { keptStore } from './store.js';

type Theme = 'light' | 'dark';

const preferred = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';

export const theme = keptStore<Theme>(localStorage, 'theme', preferred);

theme.watch((name) => {
  document.documentElement.dataset.theme = name;
});

export function switchTheme(): void {
  theme.set(theme.value === 'dark' ? 'light' : 'dark');
}
