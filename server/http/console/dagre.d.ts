/** The server gives dagre's bundle this name, since the page's policy allows no import map. */
export * from '@dagrejs/dagre';
