// Times plans against other engines, side by side under Node. Run it without arguments for help.

import { child, type Job } from "./child.js";
import { cold } from "./cold.js";
import { compare, idle, profile, type Rig } from "./compare.js";
import { cpu } from "./cpu.js";
import { shareDevice } from "./dawn.js";
import { floor } from "./floor.js";
import { report } from "./measure.js";
import { portable, readSubject, type Subject } from "./ours.js";
import { settings, USAGE } from "./settings.js";
import { Stopwatch } from "./stopwatch.js";
import { againstOrt, againstTunedOrt } from "./versus-ort.js";

type Section = (subjects: Subject[]) => Promise<void>;

let rig: Rig | undefined;

/** Gives a section the GPU, which the first to need it opens. */
function onGpu<Input>(section: (rig: Rig, input: Input) => Promise<void>) {
  return async (input: Input) => {
    if (!rig) {
      const { device, adapter } = await shareDevice();
      report({ adapter, features: [...device.features] });
      rig = { device, stopwatch: new Stopwatch(device) };
    }
    await section(rig, input);
  };
}

/** Runs a section on each plan. One that fails is reported, and the others still run. */
const each =
  (section: (subject: Subject) => Promise<void>): Section =>
  async (subjects) => {
    for (const subject of subjects) {
      await section(subject).catch((error) => {
        report({ engine: subject.name, error: String(error) });
        process.exitCode = 1;
      });
    }
  };

const withPortable =
  (section: Section): Section =>
  (subjects) =>
    section(settings.portable ? [...subjects, ...subjects.map(portable)] : subjects);

const SECTIONS: Record<string, Section> = {
  floor: onGpu(floor),
  profile: withPortable(each(onGpu(profile))),
  compare: withPortable(onGpu(compare)),
  idle: each(onGpu(idle)),
  cold: each(onGpu((_, subject) => cold(subject))),
  ort: each(onGpu(againstOrt)),
  tuned: each(onGpu(againstTunedOrt)),
  cpu: each(cpu),
};

// Dawn's promises do not keep Node's event loop alive, and an idle loop blocks until V8's background
// work ends. V8 takes minutes to optimise ONNX Runtime's WebAssembly, which then seems to hang.
setInterval(() => undefined, 1000);

if (settings.child) {
  await child(JSON.parse(settings.child) as Job);
  // A normal exit would wait for V8's background work too.
  process.kill(process.pid, "SIGTERM");
} else if (settings.sections.length && settings.sections.every((name) => name in SECTIONS)) {
  const subjects = settings.plans.map(readSubject);
  for (const name of settings.sections) await SECTIONS[name](subjects);
} else {
  console.error(USAGE);
  process.exitCode = 2;
}
process.exit();
