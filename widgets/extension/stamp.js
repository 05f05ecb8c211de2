// Records the hashes of the source and of its build, for a test to compare without Node.
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const path = require('node:path');
const { outputDir } = require('./package.json').jupyterlab;

const settings = ['package.json', 'package-lock.json', 'rspack.config.js', 'tsconfig.json'];
const filesUnder = folder =>
  fs
    .readdirSync(folder, { recursive: true })
    .map(name => path.posix.join(folder, ...name.split(path.sep)))
    .filter(name => fs.statSync(name).isFile());
const hashes = [...settings, ...filesUnder('src'), ...filesUnder(outputDir)]
  .sort()
  .map(name => [name, createHash('sha256').update(fs.readFileSync(name)).digest('hex')]);

fs.writeFileSync('built.json', JSON.stringify(Object.fromEntries(hashes), null, 2) + '\n');
