/** A window on a large drawing. It scrolls as any box does, and can be dragged and zoomed. */
import { button, html } from './dom.ts';
import type { Size } from './layout.ts';

const [LEAST, LEAST_READABLE, MOST] = [0.05, 0.7, 2];
/** Below this scale, thin lines would be invisible. */
const FAR = 0.35;

export class Viewport {
  private readonly sheet = html('div', { class: 'sheet' });
  readonly element = html(
    'div',
    { class: 'viewport', tabindex: 0, role: 'group', 'aria-label': 'Pipeline graph' },
    this.sheet,
  );
  readonly controls = html(
    'div',
    { class: 'choice', role: 'group', 'aria-label': 'Zoom' },
    button('−', () => this.zoomBy(0.8), { 'aria-label': 'Zoom out' }),
    button('+', () => this.zoomBy(1.25), { 'aria-label': 'Zoom in' }),
    button('Fit', () => this.follow('whole')),
  );
  private size: Size = { width: 1, height: 1 };
  private scale = 1;
  /** How the scale is fitted to the window. It is unset once the user zooms. */
  private fit?: 'readable' | 'whole' = 'readable';

  constructor(private readonly drawing: HTMLElement) {
    const { element } = this;
    this.sheet.append(drawing);
    new ResizeObserver(() => requestAnimationFrame(() => this.follow(this.fit))).observe(element);
    element.addEventListener(
      'wheel',
      (event) => {
        if (!event.ctrlKey && !event.metaKey) return;
        event.preventDefault();
        const { left, top } = element.getBoundingClientRect();
        this.zoomBy(2 ** (-Math.max(-30, Math.min(30, event.deltaY)) / 100), event.clientX - left, event.clientY - top);
      },
      { passive: false },
    );
    let grip = { x: 0, y: 0 };
    element.addEventListener('pointerdown', ({ target, pointerId, pointerType, button, clientX, clientY }) => {
      if (pointerType !== 'mouse' || button !== 0 || target === element || (target as Element).closest('a')) return;
      grip = { x: element.scrollLeft + clientX, y: element.scrollTop + clientY };
      this.sheet.setPointerCapture(pointerId);
    });
    // A card that scrolls under the pressed pointer would start a link drag, which would end the panning.
    element.addEventListener('dragstart', (event) => event.preventDefault());
    element.addEventListener('pointermove', ({ pointerId, clientX, clientY }) => {
      if (this.sheet.hasPointerCapture(pointerId)) element.scrollTo(grip.x - clientX, grip.y - clientY);
    });
  }

  resize(size: Size): void {
    this.size = size;
    this.follow(this.fit);
  }

  follow(fit: Viewport['fit']): void {
    this.fit = fit;
    const { clientWidth, clientHeight } = this.element;
    if (clientWidth === 0) return;
    // These sizes are rounded, and half a pixel too much would bring scroll bars.
    const [across, down] = [(clientWidth - 1) / this.size.width, (clientHeight - 1) / this.size.height];
    const fitting = fit === 'whole' ? Math.min(across, down) : Math.max(Math.min(across, down), LEAST_READABLE);
    this.setScale(fit ? Math.min(fitting, 1.1) : this.scale);
  }

  private setScale(scale: number): void {
    this.scale = Math.max(LEAST, Math.min(MOST, scale));
    this.drawing.style.scale = String(this.scale);
    this.drawing.classList.toggle('far', this.scale < FAR);
    this.sheet.style.width = `${Math.floor(this.size.width * this.scale)}px`;
    this.sheet.style.height = `${Math.floor(this.size.height * this.scale)}px`;
  }

  /** Zooms so that the point at (x, y) of the window does not move. */
  private zoomBy(factor: number, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2): void {
    const { element, sheet } = this;
    const across = (element.scrollLeft + x - sheet.offsetLeft) / this.scale;
    const down = (element.scrollTop + y - sheet.offsetTop) / this.scale;
    this.fit = undefined;
    this.setScale(this.scale * factor);
    element.scrollTo(across * this.scale + sheet.offsetLeft - x, down * this.scale + sheet.offsetTop - y);
  }
}
