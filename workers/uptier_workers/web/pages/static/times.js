// Times arrive with their offsets, and are shown in the viewer's zone.

export const { timeZone: zone } = Intl.DateTimeFormat().resolvedOptions();

const format = (options) => new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options });
const STYLES = {
  moment: format({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" }),
  day: format({ dateStyle: "medium" }),
  clock: format({ timeStyle: "medium" }),
};
const IN_FULL = format({ dateStyle: "medium", timeStyle: "long" });

export function localise(page) {
  const year = new Date().getFullYear();
  for (const time of page.querySelectorAll("time")) {
    const [moment, { style }] = [new Date(time.dateTime), time.dataset];
    time.textContent = STYLES[style === "moment" && moment.getFullYear() !== year ? "day" : style].format(moment);
    time.title = IN_FULL.format(moment);
  }
}
