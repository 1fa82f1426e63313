// The compiler's remedies are written for the command line. These are the same ones for this page.

const REWORDINGS: [RegExp, (remedy: string) => string][] = [
  [/with --dim( NAME=MAX)?/, () => "in Bounds"],
  [/: --dim .*/, (flags) => `, in Bounds: ${flags.split(" --dim ").slice(1).join(", ")}`],
  [/^name one of .*/, (remedy) => `in Bounds, ${remedy}`],
  [/^put the complete data file beside.*/, () => "choose or drop the complete data file now, or the model's folder"],
  [/^pass a \.onnx file/, () => "choose a .onnx file"],
  [/`oneplan quantize`/, (command) => `${command} on the command line`],
  [/^use the CLI/, () => "use `oneplan compile` on the command line"],
];

export function withPageRemedy(message: string) {
  return message.replace(/(?<=\n {2}remedy: ).*$/, (remedy) =>
    REWORDINGS.reduce((text, [pattern, reword]) => text.replace(pattern, reword), remedy),
  );
}
