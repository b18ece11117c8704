// Drawing the parts of a camera's picture that the watch ignores.

import { call } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { handle, pointOf } from "../parts/handles.js";
import { cameraName, loaded, once, withCamera } from "../parts/loading.js";
import { livePicture } from "../parts/picture.js";
import { button, card, failure, form, heading, toast } from "../parts/widgets.js";
import { whyFixed } from "./camera_settings.js";

const MIN_CORNERS = 3;
const RECTANGLE = [
  [0.4, 0.4],
  [0.6, 0.4],
  [0.6, 0.6],
  [0.4, 0.6],
];

export function masksPage({ key, signal }) {
  const content = withCamera(signal, key, (camera, followCamera, cameraSignal) => {
    const picture = livePicture(camera.name, "full", { isBare: true });
    followCamera(picture.update);
    const fetchSettings = () => call("GET cameras");
    return loaded(cameraSignal, once, fetchSettings, (site) => {
      const why = whyFixed(site, camera.name);
      return why ? failure(why) : editor(key, site.cameras[camera.name].settings.mask, picture);
    });
  });
  return [heading(`Masks: ${cameraName(key)}`, { back: `#/cameras/${key}` }), content];
}

const midpoint = (from, to) =>
  from.map((share, axis) => Number(((share + to[axis]) / 2).toFixed(3)));

function editor(key, masks, picture) {
  const handles = h("div.handles");
  const list = h("div.stack");
  let growing = null; // The mask that a tap on the picture adds a corner to.
  const draw = () => picture.draw(null, masks);

  function corner(points, point, label) {
    const element = handle(label, point, picture.frame, draw);
    const place = points.indexOf(point);
    element.addEventListener("keydown", ({ key }) => {
      if (key === "+") {
        const added = midpoint(point, points[(place + 1) % points.length]);
        points.splice(place + 1, 0, added);
        show(added);
      } else if (["Delete", "Backspace"].includes(key) && points.length > MIN_CORNERS) {
        points.splice(place, 1);
        show(points[place % points.length]);
      }
    });
    return Object.assign(element, { point });
  }

  function row(points, number) {
    const remove = () => {
      masks.splice(number, 1);
      growing = null;
      show();
      rectangle.focus();
    };
    const removal = button("Remove", remove, {
      symbol: "cross",
      "aria-label": `Remove mask ${number + 1}`,
    });
    return h(
      "div.spread",
      h("span", h("b", `Mask ${number + 1}`), ` has ${plural(points.length, "corner")}`),
      removal,
    );
  }

  function show(focused) {
    const corners = masks.flatMap((points, number) =>
      points.map((point, place) =>
        corner(points, point, `Mask ${number + 1}, corner ${place + 1}`),
      ),
    );
    handles.replaceChildren(...corners);
    list.replaceChildren(...(masks.length ? masks.map(row) : [h("p.muted", "There is no mask.")]));
    finish.hidden = !growing;
    draw();
    corners.find((element) => element.point === focused)?.focus();
  }

  function add(points) {
    growing = null;
    if (points) masks.push(structuredClone(points));
    show(points && masks.at(-1)[0]);
  }

  async function save() {
    if (masks.some((points) => points.length < MIN_CORNERS)) {
      throw new Error("A mask needs three corners; add some, or remove it.");
    }
    await call(`PATCH cameras/${key}`, { mask: masks });
    location.hash = `#/cameras/${key}`;
    toast("The masks are in force.");
  }

  const rectangle = button("Add a rectangle", () => add(RECTANGLE), { symbol: "plus" });
  const finish = button("Finish this mask", () => add(null), { symbol: "check" });
  picture.frame.append(handles);
  picture.classList.add("is-editable");
  picture.frame.addEventListener("click", (event) => {
    if (!growing) {
      growing = [];
      masks.push(growing);
    }
    growing.push(pointOf(event, picture.frame));
    show();
  });
  show();
  const help = [
    h(
      "p",
      "Tap the corners of what to ignore, and drag them to adjust. ",
      h("b", "A fire inside a mask raises no alarm."),
    ),
    h(
      "small.keys",
      "Arrow keys move a corner, further with Shift. + adds one after it, and Delete removes it.",
    ),
  ];
  const controls = form([help, h("div.row", rectangle, finish), list], "Save the masks", save);
  return h("div.columns", picture, card(null, controls));
}
