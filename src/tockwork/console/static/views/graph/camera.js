// Panning and zooming. It moves one element, and so draws no component again.

const ZOOM = { least: 0.08, most: 2, fitting: 1.1, legible: 0.7 };
const MARGIN = 48;
// Above and below, where the tools and the hint lie.
const TALL_MARGIN = 64;

export class Camera {
  x = 0;
  y = 0;
  zoom = 1;

  /** `world` is the element that moves inside `frame`. */
  constructor(frame, world) {
    this.frame = frame;
    this.world = world;
  }

  /** Where a pointer event is, in the graph's own coordinates. */
  pointOf({ clientX, clientY }) {
    const { left, top } = this.frame.getBoundingClientRect();
    return { x: (clientX - left - this.x) / this.zoom, y: (clientY - top - this.y) / this.zoom };
  }

  /** Where an element of the world is, in the same. */
  boxOf(element) {
    const { x, y, width, height } = element.getBoundingClientRect();
    const corner = this.pointOf({ clientX: x, clientY: y });
    return { ...corner, width: width / this.zoom, height: height / this.zoom };
  }

  /** The part of the graph that is in sight. */
  sight() {
    const { x, y, zoom, frame } = this;
    return {
      x: -x / zoom,
      y: -y / zoom,
      width: frame.clientWidth / zoom,
      height: frame.clientHeight / zoom,
    };
  }

  pan(right, down) {
    this.#move(this.x + right, this.y + down, this.zoom);
  }

  /** The point stays where it is on screen. Without one, the middle does. */
  zoomBy(factor, point = middleOf(this.sight())) {
    const zoom = Math.min(ZOOM.most, Math.max(ZOOM.least, this.zoom * factor));
    const growth = zoom - this.zoom;
    this.#move(this.x - point.x * growth, this.y - point.y * growth, zoom);
  }

  fit(bounds) {
    this.#show(bounds, Math.max(ZOOM.least, this.#zoomToFit(bounds)), middleOf(bounds));
  }

  /** As `fit`, unless names would be too small to read. Then it shows the place `start`. */
  open(bounds, start) {
    this.#show(bounds, Math.max(ZOOM.legible, this.#zoomToFit(bounds)), start);
  }

  /** Whether any of a box is in sight. */
  sees(box) {
    return overlaps(box, this.sight());
  }

  /** Moves along with something that has moved. */
  follow(from, to) {
    this.pan((from.x - to.x) * this.zoom, (from.y - to.y) * this.zoom);
  }

  /** Brings a box into the middle, unless it is in sight already. */
  reveal(box) {
    const seen = this.sight();
    const isInside =
      box.x >= seen.x &&
      box.y >= seen.y &&
      box.x + box.width <= seen.x + seen.width &&
      box.y + box.height <= seen.y + seen.height;
    if (!isInside) this.follow(middleOf(seen), middleOf(box));
  }

  #zoomToFit({ width, height }) {
    const { clientWidth, clientHeight } = this.frame;
    return Math.min(
      ZOOM.fitting,
      (clientWidth - MARGIN) / width,
      (clientHeight - 2 * TALL_MARGIN) / height,
    );
  }

  #show(bounds, zoom, start) {
    const { clientWidth, clientHeight } = this.frame;
    const left = Math.max(MARGIN / 2, (clientWidth - bounds.width * zoom) / 2);
    const spare = clientHeight - bounds.height * zoom;
    const level = clientHeight / 2 - (start.y - bounds.y) * zoom;
    const top = spare >= 0 ? spare / 2 : Math.min(MARGIN, Math.max(spare - MARGIN, level));
    this.#move(left - bounds.x * zoom, top - bounds.y * zoom, zoom);
  }

  #move(x, y, zoom) {
    Object.assign(this, { x, y, zoom });
    this.world.style.transform = `translate(${x}px, ${y}px) scale(${zoom})`;
  }
}

export const overlaps = (one, other) =>
  one.x + one.width >= other.x &&
  one.x <= other.x + other.width &&
  one.y + one.height >= other.y &&
  one.y <= other.y + other.height;

export const middleOf = ({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 });
