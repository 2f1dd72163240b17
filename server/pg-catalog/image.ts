/** Where the build leaves the image that the catalog process starts from: a new database with the overlay applied. */

export const IMAGE = new URL('../../images/pg-catalog.tar.gz', import.meta.url);
