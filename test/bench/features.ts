// npm run bench:features -- [word in a feature's name]...
import { brokerFeatures } from './features-broker.js';
import { chosen, type Feature, inFolder, machine, whole, withApp } from './features-rig.js';
import { sessionFeatures } from './features-sessions.js';
import { shapeFeatures } from './features-shapes.js';

const features = { ...shapeFeatures, ...brokerFeatures, ...sessionFeatures };

async function rate({ run, broker }: Feature, count: number) {
  return count / (await inFolder((folder) => withApp(folder, (app) => run(app, count), broker)));
}

const names = chosen(Object.keys(features));
console.log(`${machine}\nMessages per second on the file store, from one run at each size.\n`);
console.log('| Feature | Messages | Rate | At ten times as many | Ratio |\n|---|---|---|---|---|');
for (const name of names) {
  const feature = features[name] as Feature;
  await rate(feature, feature.size); // Warms the code up.
  const [small, large] = [await rate(feature, feature.size), await rate(feature, feature.size * 10)];
  console.log(
    `| ${name} | ${whole(feature.size)} | ${whole(small)} | ${whole(large)} | ${(large / small).toFixed(2)} |`,
  );
}
