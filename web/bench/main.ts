// Times plans against other engines, side by side under Dawn. Run it without arguments for help.

import { againstOrt, againstTunedOrt, child, cold, type Job } from "./children.js";
import { compare, idle, profile, type Rig } from "./compare.js";
import { shareDevice } from "./dawn.js";
import { floor } from "./floor.js";
import { report } from "./measure.js";
import { portable, readSubject, type Subject } from "./ours.js";
import { settings, USAGE } from "./settings.js";
import { Stopwatch } from "./stopwatch.js";

type Section = (rig: Rig, subjects: Subject[]) => Promise<void>;

/** Runs a section on each plan. One that fails is reported, and the others still run. */
const each =
  (section: (rig: Rig, subject: Subject) => Promise<void>): Section =>
  async (rig, subjects) => {
    for (const subject of subjects) {
      await section(rig, subject).catch((error) => {
        report({ engine: subject.name, error: String(error) });
        process.exitCode = 1;
      });
    }
  };

const withPortable =
  (section: Section): Section =>
  (rig, subjects) =>
    section(rig, settings.portable ? [...subjects, ...subjects.map(portable)] : subjects);

const SECTIONS: Record<string, Section> = {
  floor,
  profile: withPortable(each(profile)),
  compare: withPortable(compare),
  idle: each(idle),
  cold: each((_, subject) => cold(subject)),
  ort: each(againstOrt),
  tuned: each(againstTunedOrt),
};

if (settings.child) {
  await child(JSON.parse(settings.child) as Job);
  // A normal exit would wait for V8's background work too.
  process.kill(process.pid, "SIGTERM");
} else if (settings.sections.length && settings.sections.every((name) => name in SECTIONS)) {
  const subjects = settings.plans.map(readSubject);
  const { device, adapter } = await shareDevice();
  report({ adapter, features: [...device.features] });
  const rig = { device, stopwatch: new Stopwatch(device) };
  for (const name of settings.sections) await SECTIONS[name](rig, subjects);
} else {
  console.error(USAGE);
  process.exitCode = 2;
}
process.exit();
