/** Asks for a role and its password. */
import { html, setText } from './dom.ts';
import { messageOf } from './faults.ts';
import { logIn } from './login.ts';

export function loginForm(reason: string, onLogin: (user: string) => void): HTMLElement {
  const user = html('input', { autocomplete: 'username', autocapitalize: 'none', value: 'penstock', required: true });
  const password = html('input', { type: 'password', autocomplete: 'current-password' });
  const problem = html('p', { class: 'problem', role: 'alert' }, reason);
  const form = html(
    'form',
    { class: 'login panel' },
    html('img', { src: 'console/icon.svg', alt: '', width: 40, height: 40 }),
    html('h1', {}, 'Log in to Penstock'),
    html('p', { class: 'quiet' }, 'Use the same role and password as in psql.'),
    html('label', {}, 'Role', user),
    html('label', {}, 'Password', password),
    problem,
    html('button', { class: 'primary' }, 'Log in'),
  );
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    logIn(user.value, password.value).then(onLogin, (error: unknown) => {
      setText(problem, messageOf(error));
      password.select();
    });
  });
  return html('main', {}, form);
}
