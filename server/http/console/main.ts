/** Starts the console: straight away if the tab has a login or the server needs none, and otherwise after the form. */
import { fill, html } from './dom.ts';
import { messageOf } from './faults.ts';
import { LoginRefused, logins, renewIfDue, resume } from './login.ts';
import { loginForm } from './login-form.ts';
import { shell } from './shell.ts';

let session = new AbortController();

function enter(user: string): void {
  session.abort();
  session = new AbortController();
  fill(document.body, ...shell(user, session.signal));
}

function askForLogin(reason: string): void {
  session.abort();
  document.title = 'Log in · Penstock';
  fill(document.body, loginForm(reason, enter)).querySelector('input')?.select();
}

function start(): void {
  resume().then(enter, (error: unknown) => {
    if (error instanceof LoginRefused) return askForLogin('');
    fill(document.body, html('p', { class: 'banner', role: 'alert' }, `${messageOf(error)} Trying again.`));
    setTimeout(start, 2000);
  });
}

logins.addEventListener('end', (event) => askForLogin((event as CustomEvent<string>).detail));
// A hidden tab does not poll, and would let its token expire. A failure here shows at the next poll.
setInterval(() => renewIfDue().catch(() => {}), 60_000);
start();
