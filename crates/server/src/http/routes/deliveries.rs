//! The API for webhook deliveries.

use pacegate_api::{Delivery, DeliveryFilter};
use pacegate_store::github::deliveries;

use crate::http::prelude::*;

pub(super) fn routes() -> OpenApiRouter<App> {
    api_routes! { list_deliveries; replay_delivery }
}

/// A hundred webhook deliveries, newest first, and what came of each.
#[utoipa::path(get, path = "/deliveries", params(DeliveryFilter), responses((status = OK, body = Vec<Delivery>)))]
async fn list_deliveries(
    app: App,
    Reader(sight): Reader,
    admin: Result<Admin>,
    Query(filter): Query<DeliveryFilter>,
) -> Result<Json<Vec<Delivery>>> {
    Ok(Json(sight.show(deliveries::list(&app.db, &filter, admin.is_ok()).await?)))
}

/// Has a delivery acted on again. It makes no job that it has made before. Needs the admin role.
#[utoipa::path(post, path = "/deliveries/{id}/replay", params(("id" = String, Path)), responses((status = OK, body = Delivery)))]
async fn replay_delivery(app: App, Admin(admin): Admin, Path(id): Path<String>) -> Result<Json<Delivery>> {
    Ok(Json(deliveries::replay(&app.db, &id, &admin.name).await?))
}
