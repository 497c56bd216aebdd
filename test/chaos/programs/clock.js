// A preload that shifts the wall clock by as much as the campaign says. Elapsed time goes on as before.
const realNow = Date.now;
let offset = Number(process.env.CLOCK_OFFSET);

Date.now = () => realNow() + offset;
process.on('message', (message) => {
  offset = message.clockOffset ?? offset;
});
