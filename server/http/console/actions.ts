/** What an owner can do to an object, and the buttons for it. */
import { button, type Component, fill, html, keyedList, setAttributes, setText } from './dom.ts';
import { errorBox, faultBox } from './faults.ts';
import { sqlName } from './names.ts';
import type { PipelineObject } from './pipeline.ts';
import { run } from './sql.ts';

interface ObjectAction {
  /** Pause and Resume have the same key, so they share one button. */
  readonly key: string;
  readonly label: string;
  readonly sql: string;
}

/** `input` is the first object that feeds `object`. A volume can be paused only if it has a directory. */
export function actionsOf(
  object: PipelineObject,
  input: PipelineObject | undefined,
  hasDirectory: boolean,
): ObjectAction[] {
  if (!object.isOwner) return [];
  const [name, isPaused] = [sqlName(object), object.health === 'paused'];
  const action = (label: string, sql: string): ObjectAction => ({ key: label, label, sql });
  const toggle = (sql: string): ObjectAction => ({ key: 'toggle', label: isPaused ? 'Resume' : 'Pause', sql });
  const suspend = (kind: string): ObjectAction => toggle(`ALTER ${kind} ${name} ${isPaused ? 'RESUME' : 'SUSPEND'}`);
  const dismiss = (kind: string): ObjectAction[] =>
    object.warnings ? [action('Dismiss warnings', `ALTER ${kind} ${name} DISMISS REJECTS`)] : [];
  switch (object.kind) {
    case 'volume':
      return hasDirectory ? [suspend('VOLUME'), action('Refresh', `ALTER VOLUME ${name} REFRESH`)] : [];
    case 'pipe':
      return [
        // RESUME also restarts a stopped pipe once its missing table, volume or connection is back.
        /^STOPPED_(MISSING|STORAGE)/.test(object.state ?? '')
          ? { key: 'toggle', label: 'Resume', sql: `ALTER PIPE ${name} RESUME` }
          : suspend('PIPE'),
        action('Refresh', `ALTER PIPE ${name} REFRESH`),
        ...(object.subkind === 'POSTGRES' ? [] : [action('Replay rejects', `ALTER PIPE ${name} REPLAY REJECTS`)]),
        ...(object.state === 'STOPPED_SLOT_LOST' ? [action('Copy again', `ALTER PIPE ${name} RESYNC`)] : []),
        ...dismiss('PIPE'),
      ];
    case 'dynamic table':
      return [suspend('DYNAMIC TABLE'), action('Refresh', `REFRESH DYNAMIC TABLE ${name}`)];
    case 'task':
      return [suspend('TASK'), action('Run', `EXECUTE TASK ${name}`)];
    case 'sink':
      return [suspend('SINK'), ...dismiss('SINK')];
    case 'iceberg': {
      const alter = `ALTER ${input?.kind === 'dynamic table' ? 'DYNAMIC TABLE' : 'TABLE'} ${name}`;
      return [
        toggle(`${alter} SET PROPERTIES ('publish_paused' = '${!isPaused}')`),
        action('Publish', `${alter} PUBLISH`),
      ];
    }
    case 'connection':
    case 'table':
    case 'view':
    case 'stream':
      return [];
  }
}

/** An action goes on if the user leaves the page. Its statement and its result are shown in `outcome`. */
export function actionBar(outcome: HTMLElement, onDone: () => void): Component<readonly ObjectAction[]> {
  const perform = async ({ sql }: ObjectAction): Promise<void> => {
    const line = (status: string, notices: readonly string[] = []): HTMLElement =>
      html(
        'p',
        { class: 'outcome' },
        html('strong', {}, status),
        html('code', {}, sql),
        ...notices.map((notice) => html('span', {}, notice)),
      );
    fill(outcome, line('Running'));
    fill(
      outcome,
      await run({ sql }).then(({ error, notices }) => (error ? faultBox(error) : line('Done', notices)), errorBox),
    );
    onDone();
  };
  const element = html('div', { class: 'actions' });
  const update = keyedList<ObjectAction>(
    element,
    ({ key }) => key,
    (first) => {
      let action = first;
      // The `disabled` attribute would take the focus from the button, so only its ARIA state is set.
      const own = button('', async () => {
        if (own.ariaDisabled) return;
        own.ariaDisabled = 'true';
        await perform(action);
        own.ariaDisabled = null;
      });
      return {
        element: own,
        update(next) {
          action = next;
          setText(setAttributes(own, { title: next.sql }), next.label);
        },
      };
    },
  );
  return { element, update };
}
