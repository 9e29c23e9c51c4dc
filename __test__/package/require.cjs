require('./job.cjs')(require('lancewright')).then(console.log, (error) => console.log(error.message));
