import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { request } from '../api/client.js';
import { type Entries, Form } from '../parts/form.js';
import { Text } from '../parts/inputs.js';
import { basicAuthorization, session } from '../state/session.js';

async function logIn(entries: Entries): Promise<void> {
  const authorization = basicAuthorization(entries.text('user'), entries.text('password'));
  const { name, tags } = await (await request('whoami', { authorization })).json();
  session.set({ user: name, tags, authorization });
}

export function Brand(): VNode {
  return (
    <>
      <img src="icon.svg" alt="" width={28} height={28} />
      WarrenMQ
    </>
  );
}

export function Login(): VNode {
  useEffect(() => {
    document.title = 'WarrenMQ';
    document.querySelector('input')?.focus();
  }, []);
  return (
    <main class="login">
      <h1 class="brand">
        <Brand />
      </h1>
      <div class="card">
        <Form submit="Log in" onSubmit={logIn}>
          <Text label="Username" name="user" autocomplete="username" required />
          <Text label="Password" name="password" type="password" autocomplete="current-password" />
        </Form>
      </div>
    </main>
  );
}
