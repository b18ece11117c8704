// What has been made of an incident, and the buttons that change it.

import { call } from "../api.js";
import { capital } from "../format.js";
import { button, chip } from "./widgets.js";

export const incidentTitle = (incident) => `${capital(incident.hazard)}: ${incident.camera}`;

const VERDICTS = {
  real: ["seen", "fire", "Real"],
  false: ["unknown", "cross", "False alarm"],
  missed: ["warning", "flag", "Missed, and reported"],
};

export function reviewChips({ ended, hazard, verdict, acknowledged, snoozed }) {
  const found = [
    !ended && ["alarm", hazard, "Ongoing"],
    snoozed && ["snoozed", "snooze", "While snoozed"],
    VERDICTS[verdict] ?? (acknowledged && ["good", "check", "Acknowledged"]),
    !acknowledged && !snoozed && ["warning", "bell", "Not acknowledged"],
  ];
  return found.filter(Boolean).map((review) => chip(...review));
}

/** Tapping the verdict that has been given takes it back. */
export function reviewButtons(incident) {
  const path = `incidents/${incident.id}`;
  const judge = (verdict) => call(`POST ${path}/verdict`, { verdict });
  const withdraw = () => call(`DELETE ${path}/verdict`);

  const isReport = !incident.first;
  if (isReport) {
    return incident.verdict
      ? button("Withdraw the report", withdraw, { key: "report" })
      : button("Report it again", () => judge("real"), { key: "report" });
  }

  const choice = (text, verdict, symbol) => {
    const isGiven = incident.verdict === verdict;
    const act = isGiven ? withdraw : () => judge(verdict);
    return button(text, act, { symbol, "aria-pressed": String(isGiven) });
  };
  const acknowledge = () => call(`POST ${path}/acknowledge`);
  return [
    !incident.acknowledged &&
      button("Acknowledge", acknowledge, { symbol: "check", tone: "primary" }),
    choice("Real", "real", incident.hazard),
    choice("False alarm", "false", "cross"),
  ];
}
