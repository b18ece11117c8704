// The active model, those that were adopted or refused and why, and the way back.

import { call } from "../api.js";
import { h } from "../dom.js";
import { score, shortHash, when } from "../format.js";
import { every, loaded } from "../parts/loading.js";
import {
  button,
  card,
  chip,
  facts,
  failure,
  heading,
  isConfirmed,
  table,
  toast,
} from "../parts/widgets.js";

const hash = (sha256) => h("code", shortHash(sha256));

export function modelPage({ signal }) {
  const trigger = (state) => `${state.model} ${every(5)(state)}`;
  const content = loaded(
    signal,
    trigger,
    () => call("GET models"),
    (own) => [
      own.trouble && failure(own.trouble),
      activeCard(own, content.refresh),
      card("Adopted", own.models.length ? adopted(own) : h("p.muted", "No model is kept.")),
      card("Refused", refused(Object.entries(own.refused).reverse())),
    ],
  );
  return [heading("Model"), content];
}

function activeCard({ active, models, rolled_back, pinned }, refresh) {
  const sha256 = active.model_sha256,
    kept = models.find((own) => own.sha256 === sha256);
  const earlier = models.slice(0, -1).findLast((own) => !rolled_back.includes(own.sha256));
  const rollBack = async () => {
    const consequence = `${shortHash(sha256)} will not be adopted again, but later models will.`;
    if (
      !(await isConfirmed(`Roll back to ${shortHash(earlier.sha256)}?`, consequence, "Roll back"))
    )
      return;
    await call("POST models/rollback", { active: sha256 });
    toast("Rolled back.");
    await refresh();
  };
  const pin = () => call(`${pinned ? "DELETE" : "POST"} models/pin`).then(refresh);
  return card(
    "Active",
    active.synthetic &&
      failure("It was trained on synthetic images, and says nothing about real fires."),
    facts({
      Model: hash(sha256),
      From: kept?.origin,
      Backbone: active.backbone,
      Threshold: `${score(active.threshold)} for flames${active.smoke_threshold ? `, ${score(active.smoke_threshold)} for smoke` : ""}`,
      "New models": pinned
        ? "None is adopted, since this one is pinned."
        : "Each is checked, and adopted if it holds up.",
    }),
    h(
      "div.row",
      earlier && button("Roll back", rollBack, { symbol: "back", tone: "danger" }),
      button(pinned ? "Unpin" : "Pin this model", pin, { key: "pin" }),
    ),
    !earlier && h("small", "No earlier model is kept to roll back to."),
  );
}

function adopted({ active, models, rolled_back }) {
  const state = (sha256) => {
    if (sha256 === active.model_sha256) return chip("good", "check", "Active");
    return rolled_back.includes(sha256)
      ? chip("warning", "back", "Rolled back")
      : chip("unknown", "clock", "Kept");
  };
  const row = (own) => [
    hash(own.sha256),
    state(own.sha256),
    when(own.added, "short"),
    own.reason ?? "Not recorded.",
  ];
  return table(["Model", "State", "Added", "Why"], models.toReversed().map(row));
}

function refused(reasons) {
  if (!reasons.length) return h("p.muted", "No model has been refused.");
  return table(
    ["Model", "Why"],
    reasons.map(([sha256, reason]) => [hash(sha256), reason]),
  );
}
