/** Builds and updates elements. A string is always text, never markup. */

export type Child = Node | string | false | null | undefined;
type Attributes = Readonly<Record<string, string | number | boolean | undefined>>;

export function setAttributes<T extends Element>(element: T, attributes: Attributes): T {
  for (const [name, value] of Object.entries(attributes)) {
    const text = value === true ? '' : String(value);
    if (value === undefined || value === false) element.removeAttribute(name);
    else if (element.getAttribute(name) !== text) element.setAttribute(name, text);
  }
  return element;
}

export function fill<T extends Element>(element: T, ...children: Child[]): T {
  element.replaceChildren(...children.filter((child): child is Node | string => Boolean(child)));
  return element;
}

export function html<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  return fill(setAttributes(document.createElement(tag), attributes), ...children);
}

export function svg<K extends keyof SVGElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  ...children: Child[]
): SVGElementTagNameMap[K] {
  return fill(setAttributes(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes), ...children);
}

export function button(label: Child, onClick: () => void, attributes: Attributes = {}): HTMLButtonElement {
  const element = html('button', { type: 'button', ...attributes }, label);
  element.addEventListener('click', onClick);
  return element;
}

/** Leaves equal text alone, so that a selection in it lasts and a screen reader does not repeat it. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

export interface Component<T> {
  readonly element: Element;
  update(item: T): void;
}

/** Keeps one child of `parent` for each item, in order. A child is reused while its key exists, and keeps the focus. */
export function keyedList<T>(
  parent: Element,
  keyOf: (item: T) => string,
  create: (item: T) => Component<T>,
): (items: readonly T[]) => void {
  let components = new Map<string, Component<T>>();
  return (items) => {
    const [old, focused] = [components, document.activeElement];
    components = new Map();
    for (const item of items) {
      const component = old.get(keyOf(item)) ?? create(item);
      component.update(item);
      components.set(keyOf(item), component);
    }
    for (const [key, { element }] of old) if (!components.has(key)) element.remove();
    let next = parent.firstElementChild;
    for (const { element } of components.values()) {
      if (element === next) next = next.nextElementSibling;
      else parent.insertBefore(element, next);
    }
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  };
}

/** Builds a row of buttons of which one is selected. The first starts out selected. */
export function choice<T extends { readonly label: string }>(
  name: string,
  options: readonly T[],
  onChoose: (option: T) => void,
): HTMLElement {
  const buttons = options.map((option, i) =>
    button(
      option.label,
      () => {
        for (const [j, each] of buttons.entries()) each.ariaPressed = String(i === j);
        onChoose(option);
      },
      { 'aria-pressed': String(i === 0) },
    ),
  );
  return html('div', { class: 'choice', role: 'group', 'aria-label': name }, ...buttons);
}
